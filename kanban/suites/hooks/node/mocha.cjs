// Listens to Mocha's runner, beside whatever reporter the project has.
'use strict';

const { inspect } = require('util');
const { claim, noteGoingOn, record } = require('./report.cjs');

let running; // the instance that reports. One that starts meanwhile belongs to a test
let brokenFiles = 0;

function hook(Mocha) {
  const { loadFilesAsync, run } = Mocha.prototype;

  // Mocha gives up at the first file that it cannot load, which would hide all the other tests.
  if (loadFilesAsync) {
    Mocha.prototype.loadFilesAsync = async function (...args) {
      const { files } = this;
      if (running || !files.length || !claim('mocha')) return loadFilesAsync.apply(this, args);
      for (const file of files) {
        this.files = [file];
        await loadFilesAsync.apply(this, args).catch((error) => {
          brokenFiles += 1;
          console.error(error);
          record({ file, status: 'broken', errors: [error] });
        });
      }
      this.files = files;
    };
  }

  Mocha.prototype.run = function (done) {
    if (running || !claim('mocha')) return run.call(this, done);
    running = this;
    this.options.bail = false; // for parallel workers
    const runner = run.call(this, (failures) => {
      // The count becomes the exit code. With 0, the rest of the command runs.
      if (failures + brokenFiles) noteGoingOn();
      if (done) done(0);
    });
    for (const suite of suitesIn(this.suite)) suite.bail(false);
    runner.once('end', () => (running = undefined));
    listen(runner);
    return runner;
  };
}

function listen(runner) {
  function report(test, status, errors) {
    const titles = test.titlePath ? test.titlePath() : [test.fullTitle()];
    record({ file: test.file || (test.parent || {}).file, titles, status, errors });
  }

  // Mocha gives up if a test throws after it has passed.
  const { abort } = runner;
  runner.abort = function () {
    record({ titles: ['Mocha'], status: 'broken', errors: ['It was aborted.'], hidesRest: true });
    return abort.call(this);
  };

  runner.on('test', (test) => report(test, 'started'));
  runner.on('pass', (test) => report(test, 'passed'));
  runner.on('pending', (test) => report(test, 'skipped'));
  runner.on('fail', (failed, error) => {
    if (failed.file && failed.title === 'Uncaught error outside test suite') {
      // This is how a parallel worker says that it could not load the file.
      return record({ file: failed.file, status: 'broken', errors: [error] });
    }
    // A failed hook stops its suite. The tests that it leaves without a result fail with it.
    const suites = failed.type === 'hook' ? suitesIn(failed.parent) : [];
    const tests = [].concat(...suites.map((suite) => suite.tests || []));
    const stopped = tests.filter((test) => !test.state && !test.isPending());
    for (const test of stopped.length ? stopped : [failed]) {
      report(test, 'failed', [error, ...comparison(error)]);
    }
  });
}

function suitesIn(suite) {
  return [suite].concat(...(suite.suites || []).map(suitesIn));
}

// Assertion libraries shorten the values in their messages, as Mocha prints a diff.
function comparison(error) {
  if (!error || !error.showDiff) return [];
  const show = (value) => (typeof value === 'string' ? value : inspect(value, { depth: 5 }));
  return [`expected: ${show(error.expected)}`, `actual: ${show(error.actual)}`];
}

module.exports = { hook };
