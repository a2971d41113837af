// Reads node:test's events in the process that runs the tests. A second `--test-reporter` would
// change the default output, and Node refuses it unless the project's own has a destination.
'use strict';

const { Readable } = require('stream');
const { claim, record, recordForNow } = require('./report.cjs');

const titles = [];
let hasResults = false;
let hasFailures = false;

function hook(script) {
  const isTestFile = Boolean(process.env.NODE_TEST_CONTEXT); // `node --test` started it
  if (isTestFile) {
    if (!require('worker_threads').isMainThread) return;
    claim('node');
    watchExit(script);
  } else if (startsTestFiles()) {
    return;
  }

  // The stream of events is private, but it is a Readable.
  const { push } = Readable.prototype;
  Readable.prototype.push = function (event, encoding) {
    if (event && this.constructor.name === 'TestsStream' && claim('node')) {
      onEvent(event, isTestFile ? script : (event.data?.file ?? script));
    }
    return push.call(this, event, encoding);
  };
}

function startsTestFiles() {
  const options = `${process.execArgv.join(' ')} ${process.env.NODE_OPTIONS}`;
  return process.execArgv.includes('--test') && !/test-isolation[= ]none/.test(options);
}

function onEvent({ type, data }, file) {
  if (type === 'test:start') titles.splice(data.nesting, Infinity, data.name);
  if (type !== 'test:pass' && type !== 'test:fail') return;
  const { error, type: kind } = data.details ?? {};
  const isExcused = [data.skip, data.todo, data.expectFailure].some((mark) => mark || mark === '');
  const status = isExcused ? 'skipped' : type === 'test:pass' ? 'passed' : 'failed';
  hasResults = true;
  hasFailures ||= status === 'failed';
  // A suite is no test, unless it failed by itself or was skipped with its tests unknown.
  if (kind === 'suite' && (status === 'passed' || error?.failureType === 'subtestsFailed')) return;
  const errors = status === 'failed' ? [error?.cause ?? error] : [];
  record({ file, titles: [...titles.slice(0, data.nesting), data.name], status, errors });
}

// As `node --test` does, count the file as a test if it has none, or if it fails outside them.
function watchExit(file) {
  let errors;
  let takeBack;
  process.on('uncaughtExceptionMonitor', (error) => {
    // If node:test cannot put it down to a test, the process may die without an `exit` event.
    errors = [error];
    takeBack = recordForNow({ file, status: 'broken', errors });
  });
  process.on('exit', (code) => {
    takeBack?.();
    if (code && !hasFailures) {
      record({ file, status: 'broken', errors: errors ?? [`It exited with code ${code}.`] });
    } else if (!hasResults) {
      record({ file, status: 'passed' });
    }
  });
}

module.exports = { hook };
