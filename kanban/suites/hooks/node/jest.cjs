// Jest adds each file's result to its totals in the main process, whatever its reporters are.
'use strict';

const { attempt, claim, noteGoingOn, record, recordForNow } = require('./report.cjs');

const WORKER_EXITED = /child process exceptions|worker process .* was terminated/;

let takeBack;
let hasReporterErrors = false; // as when coverage is too low

function hookResults(module) {
  wrap(module, 'addResult', (addResult) => (totals, result) => {
    if (claim('jest')) attempt(() => recordFile(result));
    return addResult(totals, result);
  });
}

function hookConfig(module) {
  wrap(module, 'readConfigs', (readConfigs) => (...args) => {
    const read = readConfigs(...args);
    if (!claim('jest')) return read;
    return read.then ? read.then(withoutBail) : withoutBail(read);
  });
}

// Has Jest exit with 0 if only tests failed, so that the rest of the command runs.
function hookRun(module) {
  wrap(module, 'runCLI', (runCLI) => async (...args) => {
    const outcome = await runCLI(...args);
    const { results } = outcome;
    if (takeBack) takeBack();
    const hasFailures = results.numFailedTests || results.numRuntimeErrorTestSuites;
    if (hasFailures && !results.wasInterrupted && !hasReporterErrors && claim('jest')) {
      noteGoingOn();
      results.success = true;
    }
    return outcome;
  });
}

function hookReporters(module) {
  const { prototype } = module.exports.BaseReporter;
  const { _setError } = prototype;
  prototype._setError = function (error) {
    hasReporterErrors = true;
    return _setError.call(this, error);
  };
}

// The exports are getters that cannot be redefined, so they are replaced as a whole.
function wrap(module, name, wrapper) {
  const properties = Object.getOwnPropertyDescriptors(module.exports);
  properties[name] = { value: wrapper(module.exports[name]), enumerable: true };
  module.exports = Object.defineProperties({}, properties);
}

function withoutBail(configs) {
  return { ...configs, globalConfig: Object.freeze({ ...configs.globalConfig, bail: 0 }) };
}

function recordFile(result) {
  const file = result.testFilePath;
  const project = result.displayName && result.displayName.name;
  for (const test of result.testResults) {
    const titles = [...test.ancestorTitles, test.title];
    const ran = test.status === 'failed' || (test.status === 'passed' && !test.failing);
    const status = ran ? test.status : 'skipped';
    record({ file, titles, project, status, errors: test.failureMessages || [] });
  }
  if (result.testExecError) {
    const errors = [result.failureMessage || result.testExecError];
    record({ file, status: 'broken', errors, hidesRest: WORKER_EXITED.test(errors[0]) });
  }
  if (result.numFailingTests || result.testExecError) {
    // A later file may end the process, and then this failure would seem to be the only one.
    const errors = ['The process ended before all of its tests had run.'];
    takeBack = recordForNow({ titles: ['Jest'], status: 'broken', errors, hidesRest: true });
  }
}

module.exports = { hookConfig, hookReporters, hookResults, hookRun };
