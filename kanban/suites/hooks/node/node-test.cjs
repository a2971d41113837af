// Reads node:test's events in the process that runs the tests. A second `--test-reporter` would
// change the default output, and Node refuses it unless the project's own has a destination.
'use strict';

const { Readable } = require('stream');
const { claim, noteGoingOn, record, recordForNow } = require('./report.cjs');

const CUT_SHORT = 'The process ended before all of its tests had run.';

const titles = [];
let hasResults = false;
let hasFailures = false;
let hasStarted = false;
let hasEnded = false;
let lacksCoverage = false;

function hook(script) {
  if (process.env.NODE_TEST_CONTEXT) {
    // `node --test` started this process for one file.
    if (!require('worker_threads').isMainThread) return;
    claim('node');
    watchExit(script);
    listen((event) => recordEvent(event, script));
  } else if (startsTestFiles()) {
    listen(() => {});
    process.on('exit', goOn);
  } else {
    listen((event) => claim('node') && recordEvent(event, event.data?.file ?? script));
    process.on('exit', () => hasFailures && claim('node') && goOn());
  }
}

// The stream of events is private, but it is a Readable.
function listen(onEvent) {
  const { push } = Readable.prototype;
  Readable.prototype.push = function (event, encoding) {
    if (event && this.constructor.name === 'TestsStream') {
      const { type, data } = event;
      hasStarted = true;
      hasEnded ||= type === 'test:plan' && data.nesting === 0;
      hasFailures ||= type === 'test:fail' && !isExcused(data);
      lacksCoverage ||= type === 'test:diagnostic' && /not meet threshold/.test(data.message);
      onEvent(event);
    }
    return push.call(this, event, encoding);
  };
}

// Has Node exit with 0 if only tests failed, so that the rest of the command runs.
function goOn() {
  if (hasFailures && hasEnded && !lacksCoverage) {
    noteGoingOn();
    process.exitCode = 0;
  }
}

function startsTestFiles() {
  const options = `${process.execArgv.join(' ')} ${process.env.NODE_OPTIONS}`;
  return process.execArgv.includes('--test') && !/test-isolation[= ]none/.test(options);
}

function isExcused({ skip, todo, expectFailure }) {
  return [skip, todo, expectFailure].some((mark) => mark || mark === '');
}

function recordEvent({ type, data }, file) {
  if (type === 'test:start') titles.splice(data.nesting, Infinity, data.name);
  if (type !== 'test:pass' && type !== 'test:fail') return;
  const { error, type: kind } = data.details ?? {};
  const status = isExcused(data) ? 'skipped' : type === 'test:pass' ? 'passed' : 'failed';
  hasResults = true;
  // A suite is no test, unless it failed by itself or was skipped with its tests unknown.
  if (kind === 'suite' && (status === 'passed' || error?.failureType === 'subtestsFailed')) return;
  const errors = status === 'failed' ? [error?.cause ?? error] : [];
  record({ file, titles: [...titles.slice(0, data.nesting), data.name], status, errors });
}

// As `node --test` does, count the file as a test if it has none, or if it fails outside them.
function watchExit(file) {
  let errors;
  // There is no `exit` event if the process is killed, or for an error that no test answers for.
  let takeBack = recordForNow({ file, status: 'broken', errors: [CUT_SHORT], hidesRest: true });
  process.on('uncaughtExceptionMonitor', (error) => {
    errors = [error];
    takeBack = recordForNow({ file, status: 'broken', errors, hidesRest: hasResults });
  });
  process.on('exit', (code) => {
    takeBack();
    if (hasStarted && !hasEnded && (code || hasFailures)) {
      record({ file, status: 'broken', errors: errors ?? [CUT_SHORT], hidesRest: !errors });
    } else if (code && !hasFailures) {
      record({ file, status: 'broken', errors: errors ?? [`It exited with code ${code}.`] });
    } else if (!hasResults) {
      record({ file, status: 'passed' });
    }
  });
}

module.exports = { hook };
