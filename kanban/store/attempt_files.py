"""The names of the files in an attempt's directory."""

SPEC = "spec.json"
OBSERVATION = "observation.json"
SCHEMA = "schema.json"
PROMPT = "prompt.md"
WHOLE_PROMPT = "whole_prompt.md"  # in its place, if the thread turns out to be elsewhere
EVENTS = "events.jsonl"
TIMED_EVENTS = "events_timed.jsonl"
STDERR = "stderr.log"
ANSWER = "last_message.md"
JUDGE_INPUT = "judge_input.json"
SETUP_LOG = "setup.log"
CHECK_LOG = "check.log"
TESTS = "tests.json"  # each test's result, if a check's command gave any
COMPARED = ("a.patch", "b.patch")
PROOF = "proof.json"
PATCH = "edits.patch"
NOTES = "keeper.jsonl"
PLACEMENT = "node.json"
NODES = ".nodes"  # in the run's directory: the ids of those that have a mirror of it
STOP = "stop"
ASKING = ".asking"  # locked while the agent waits for a permission
WAKE_PIPE = ".wake"
GATE_ANSWER = "answer.json"  # an adapter's latest
