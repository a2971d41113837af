// Jest adds each file's result to its totals in the main process, whatever its reporters are.
'use strict';

const { attempt, claim, record } = require('./report.cjs');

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
    record({ file, status: 'broken', errors: [result.failureMessage || result.testExecError] });
  }
}

module.exports = { hookConfig, hookResults };
