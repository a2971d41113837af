"""Which tests a bare `pytest` leaves out, so that it ends in about two minutes.

    pytest              the core's rules, and each area's main paths
    pytest -m slow      the rest
    pytest PATH         all that is in that file or folder, slow or not

A single test can also be left out with `@pytest.mark.slow`.
"""

# Each slow folder, file or test, with the tests in it that are main paths and so always run.
SLOW = {
    "browser/": ["test_from_an_empty_board_to_applied_changes"],
    "interfaces/test_cli.py::test_help_fits_a_screen_and_every_command_has_its_own": [],
    "interfaces/test_cli.py::test_without_a_run_a_command_takes_the_latest_of_this_project": [],
    "interfaces/test_for_agents.py": [
        "test_wait_sleeps_until_the_run_changes_and_exits_with_its_code",
    ],
    "interfaces/test_matrix.py": [],
    "interfaces/test_mcp.py": [
        "test_an_agent_submits_follows_mends_and_reads_a_run_in_small_answers",
        "test_gates_applying_commands_and_sandboxes_are_off_by_default",
    ],
    "interfaces/test_notifications.py": ["test_a_run_that_is_held_from_its_start_is_told_of"],
    "interfaces/test_polling.py": ["test_each_change_to_a_run_shows_in_the_next_poll"],
    "interfaces/test_project_setup.py": [
        "test_init_proposes_saves_and_trusts",
        "test_doctor_tries_a_real_worktree_and_leaves_nothing",
    ],
    "interfaces/test_server.py": [
        "test_a_run_goes_through_and_is_the_same_view_as_in_the_cli",
        "test_every_route_is_guarded_and_described",
        "test_the_link_is_exchanged_for_a_cookie_and_a_browsers_link_works_once",
        "test_no_file_outside_a_run_is_served",
        "test_gets_take_no_lock_and_change_nothing",
        "test_changes_made_by_any_process_are_streamed",
    ],
    "interfaces/test_server_board.py": ["test_a_one_time_link_stays_spent_after_a_restart"],
    "interfaces/test_showing_proof.py": ["test_every_interface_says_what_was_proved"],
    "interfaces/test_stated_limits.py": [],
    "real_agents/": [
        "test_codex_plans_edits_and_judges_in_a_worktree",
        "test_a_usage_limit_pauses_until_its_reset_and_the_edit_is_not_made_twice",
        "test_stop_ends_codex_and_its_command_and_counts_its_tokens",
    ],
    "recovery/test_crash_points.py": [],
    "recovery/test_environments.py": [],
    "recovery/test_killed_landing.py": [],
    "recovery/test_locks.py::test_a_run_and_a_command_both_say_which_lock_they_wait_for": [],
    "recovery/test_state.py::test_a_read_only_runs_directory_is_read_and_refuses_changes_clearly": [],
    "recovery/test_upgrade.py": ["test_a_run_that_was_cut_off_keeps_its_edits_and_goes_on"],
    "recovery/test_processes.py": [
        "test_the_run_finishes_by_itself_when_the_supervisor_is_killed",
        "test_a_dead_keepers_agent_is_ended_before_the_retry",
        "test_an_agent_that_finished_unwatched_is_not_run_again",
        "test_ctrl_c_in_submit_stops_the_agents_and_keeps_the_work",
    ],
    "runs/test_backlog.py": [
        "test_each_item_has_a_run_on_one_snapshot_and_a_question_holds_up_no_other",
    ],
    "runs/test_chaining.py": [
        "test_a_run_waits_without_a_process_and_starts_from_the_others_result",
    ],
    "runs/test_planning.py": [
        "test_a_repaired_plan_runs",
        "test_no_tasks_is_plan_empty",
        "test_plan_approval_waits_and_can_be_sent_back",
    ],
    "sandbox/test_secrets.py": [],
    "runs/test_roles.py": ["test_a_role_is_frozen_into_the_run_and_given_to_its_attempts"],
    "workflows/test_stages.py": [
        "test_the_dev_team_loops_until_its_review_passes_and_then_asks",
        "test_the_definition_is_frozen_into_the_run",
        "test_the_runs_checks_and_judge_have_the_last_word_on_the_last_commit",
    ],
    "runs/test_prompts.py": [],
    "runs/test_proof.py": [
        "test_old_tests_are_kept_and_a_new_one_counts_only_if_it_fails_without_the_change",
        "test_a_bare_pass_gets_one_repair_and_then_the_user_rules",
        "test_a_test_that_was_red_before_starts_no_fix_and_everyone_is_told",
    ],
    "workspace/test_standing.py": [
        "test_a_run_is_ready_until_its_branch_moves_and_again_once_it_is_updated",
    ],
    "workspace/test_advancing.py": ["test_uncommitted_work_stays_through_landing_and_undoing"],
    "workspace/test_case_insensitive.py": [],
    "workspace/test_commit_messages.py": [
        "test_the_message_is_the_judges_or_the_only_workers_or_the_label",
    ],
    "workspace/test_committing.py": [
        "test_hooks_see_the_work_and_the_branch_and_may_edit_the_message",
    ],
    "workspace/test_update.py": ["test_a_conflict_goes_to_a_worker_and_the_judge_looks_again"],
    "runs/test_steering.py": [
        "test_a_working_agent_is_resumed_with_the_message_its_edits_and_no_retry_spent",
        "test_skip_drops_a_task_and_what_needs_it_and_the_rest_is_judged",
    ],
    "sandbox/test_copies.py": [],
    "sandbox/test_rules.py": [
        "test_a_run_uses_copies_of_the_dependencies_and_cannot_read_the_checkout",
    ],
    "sandbox/test_namespaces.py": [
        "test_the_project_is_at_its_own_path_with_the_users_dependencies"
    ],
    "suites/test_node.py": [
        "test_node_reports_subtests_todos_and_plain_scripts_and_covers_no_hook"
    ],
    "runs/test_advice.py": [],
    "runs/test_try.py": ["test_a_command_runs_on_the_runs_code_and_nothing_is_kept"],
    "workspace/test_live_diff.py": ["test_it_shows_working_agents_edits_and_touches_nothing"],
    "interfaces/test_showing_steering.py": ["test_an_answer_is_whole_in_every_interface"],
    "runs/test_changing_checks.py": ["test_a_run_that_failed_a_wrong_check_passes_with_another"],
    "runs/test_checks.py": ["test_a_check_that_changes_tracked_files_goes_to_a_fixer"],
    "runs/test_limits.py": [
        "test_a_pause_halts_dispatch_and_leaves_attempts_alone",
        "test_a_spent_budget_waits_for_a_person_to_raise_it",
        "test_simulate_gives_the_finish_time_and_the_bottleneck",
    ],
    "runs/test_messages.py": ["test_a_pull_worker_gets_each_message_once_with_its_heartbeat"],
    "runs/test_obstacles.py": [],
    "runs/test_providers.py": [
        "test_a_login_error_waits_for_a_person_and_one_resume_frees_every_run",
        "test_the_least_loaded_lane_is_chosen",
    ],
    "suites/test_compiled.py": ["test_only_reports_that_this_command_wrote_count"],
    "workflows/test_children.py": ["test_each_unit_of_a_stack_builds_on_the_one_before"],
    "workflows/test_gates.py": [
        "test_a_decision_is_recorded_with_who_when_and_which_commit",
        "test_an_adapters_failure_routes_with_its_findings",
    ],
    "workflows/test_github_gate.py": ["test_a_named_check_must_succeed"],
    "workflows/test_loops.py::test_many_follow_ups_are_asked_about_and_neither_answer_skips_a_gate": [],
    "workflows/test_pull_requests.py": [],
    "workflows/test_pull_workers.py": [
        "test_pull_workers_take_a_run_through_its_loop_with_no_agent_and_no_process",
    ],
    "sandbox/test_stale_copies.py": [],
    "suites/test_in_a_run.py": [],
    "suites/test_python.py": [
        "test_unittest_reports_every_kind_of_result",
        "test_a_test_that_ends_the_process_has_failed",
    ],
    "runs/test_best_of.py": ["test_the_user_can_choose_another_and_it_is_proved_again"],
    "workspace/test_preparations.py": ["test_install_and_setup_run_while_the_planner_thinks"],
    "workspace/test_install.py": ["test_workers_checks_and_a_later_run_share_one_install"],
    "workspace/test_diff_apply_prune.py": [
        "test_binary_files_renames_links_modes_and_crlf_survive",
        "test_apply_keeps_edits_made_since_and_is_safe_to_repeat",
        "test_a_conflict_names_the_files_and_changes_nothing",
        "test_a_run_that_did_not_pass_needs_force",
        "test_diff_shows_one_task_even_a_failed_one",
        "test_prune_shows_first_and_spares_unapplied_work",
    ],
    "workspace/test_git_folder.py": ["test_hooks_settings_refs_and_the_stash_are_not_shared"],
    "workspace/test_git_settings.py": ["test_edits_that_an_agent_has_hidden_from_git_land"],
    "workspace/test_ignored.py": [
        "test_a_workers_link_to_the_users_folder_neither_lands_nor_stays",
    ],
    "workspace/test_isolation.py": [
        "test_the_run_sees_uncommitted_work_and_leaves_it_byte_for_byte",
        "test_later_edits_to_the_checkout_are_not_seen",
        "test_two_workers_edit_one_file_and_their_dependant_has_both",
    ],
    "workspace/test_worktree_setup.py": [
        "test_setup_runs_once_a_worktree_and_again_when_a_lock_file_changes",
        "test_a_failing_setup_starts_no_worker",
    ],
    "workspace/test_kinds_of_checkout.py": [],
    "workspace/test_land.py": ["test_a_run_lands_once_as_the_users_commit_and_can_be_undone"],
    "workspace/test_undone_merge.py": [],
    "workspace/test_train.py": [
        "test_runs_are_proved_together_with_all_their_checks_and_get_a_commit_each",
    ],
    "workspace/test_mixes.py": ["test_paths", "test_whole_files_are_restored_and_removed"],
    "workspace/test_submodules.py": [
        "test_a_submodule_at_an_unpushed_commit_is_there",
        "test_edits_in_a_submodule_are_never_dropped_in_silence",
    ],
}


def is_slow(path, function):
    """`path` is the test file's, from tests/."""
    name = f"{path}::{function}"
    return any(name.startswith(place) and function not in kept for place, kept in SLOW.items())
