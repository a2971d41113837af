// Adds a reporter to those that Vitest has made. `--reporter` would replace the project's own.
'use strict';

const { existsSync, readdirSync, realpathSync } = require('fs');
const { dirname, join } = require('path');
const { pathToFileURL } = require('url');
const { isMainThread } = require('worker_threads');
const { attempt, claim, noteGoingOn, record } = require('./report.cjs');

function hook(script) {
  const dist = join(dirname(realpathSync(script)), 'dist');
  if (isMainThread && existsSync(dist) && claim('vitest')) findInstance(dist).catch(() => {});
}

// This ends before Vitest starts, as Vitest has to import the same modules.
async function findInstance(dist) {
  const chunks = join(dist, existsSync(join(dist, 'chunks')) ? 'chunks' : 'vendor');
  const api = readdirSync(chunks).find((name) => /^cli-api\..*\.js$/.test(name));
  const exported = api ? Object.values(await import(pathToFileURL(join(chunks, api)))) : [];
  const Vitest = exported.find((value) => value?.name === 'Vitest');
  if (Vitest) return before(Vitest.prototype, 'report', attach);
  // Versions 1 and 2 do not export that class, but they give the instance to their sequencer.
  const { BaseSequencer } = await import(pathToFileURL(join(dist, 'node.js')));
  before(BaseSequencer.prototype, 'sort', (sequencer) => attach(sequencer.ctx));
}

function before(prototype, name, action) {
  const method = prototype[name];
  prototype[name] = function (...args) {
    attempt(() => action(this));
    return method.apply(this, args);
  };
}

function attach(vitest) {
  if (vitest.reporters.includes(reporter)) return;
  vitest.reporters.push(reporter);
  for (const { config } of [vitest, ...vitest.projects]) config.bail = 0;
  process.on('exit', () => attempt(() => goOn(vitest)));
}

// Has Vitest exit with 0 if only tests failed, so that the rest of the command runs.
function goOn({ config: { coverage }, state, isCancelling }) {
  const checksCoverage = coverage.enabled && coverage.thresholds; // it skips that after a failure
  if (!hasEnded || isCancelling || checksCoverage || state.getUnhandledErrors().length) return;
  if (process.exitCode === 1 && state.getFiles().some((file) => file.result?.state === 'fail')) {
    noteGoingOn();
    process.exitCode = 0;
  }
}

let hasEnded = false;
const recorded = new Set();
const reporter = {
  // Since version 3.
  onTestModuleEnd: (module) => attempt(() => recordFile(module.task)),
  onTestRunEnd: () => (hasEnded = true),
  // Until version 3.
  onFinished(files) {
    hasEnded = true;
    attempt(() => files.forEach(recordFile));
  },
};

function recordFile(task) {
  if (recorded.has(task.id)) return;
  recorded.add(task.id);
  recordTask(task, { file: task.filepath, project: task.projectName, titles: [] }, []);
}

// `inherited` are the errors of the enclosing suites: their hooks' or, for a file, of loading it.
function recordTask(task, place, inherited) {
  const own = task.result?.state === 'fail' ? (task.result.errors ?? []) : [];
  if (task.tasks) {
    for (const child of task.tasks) {
      const titles = [...place.titles, child.name];
      recordTask(child, { ...place, titles }, [...inherited, ...own]);
    }
    const status = task.tasks.length ? 'failed' : 'broken';
    if (own.length) record({ ...place, status, errors: own });
  } else if (task.result?.state === 'pass') {
    record({ ...place, status: task.fails ? 'skipped' : 'passed' });
  } else if (own.length || inherited.length) {
    record({ ...place, status: 'failed', errors: own.length ? own : inherited });
  } else if (['skip', 'todo'].includes(task.mode) || task.result?.state === 'skip') {
    record({ ...place, status: 'skipped' });
  } else {
    record({ ...place, status: 'failed', errors: ['The test did not finish.'] });
  }
}

module.exports = { hook };
