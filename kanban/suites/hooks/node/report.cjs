// Writes results in the form that kanban/suites/reports.py reads.
'use strict';

const { openSync, rmSync, writeFileSync, writeSync } = require('fs'); // before any test can mock them
const { inspect } = require('util');

const MAX_MESSAGE = 4000;
const COLOURS = /\x1b\[[\d;]*m/g;
const FOREIGN_FRAMES = /^\s+at .*(node_modules\/|node:|<anonymous>\)).*\n?/gm;

let owner;
let descriptor;

// The first runner to start in a process reports. A later one was started by a test, and so is
// any in a child process, for which the hooks are taken out of the environment.
function claim(runner) {
  if (!owner) {
    owner = runner;
    leaveEnvironment(process.env);
    process.env.KANBAN_IN_TEST = '1'; // for the hooks of other languages
    attempt(() => (descriptor = openSync(`${__dirname}/${process.pid}.jsonl`, 'a')));
  }
  return owner === runner;
}

function leaveEnvironment(env) {
  const options = (env.NODE_OPTIONS || '').replace(env.KANBAN_NODE_OPTION, '').trim();
  if (options) env.NODE_OPTIONS = options;
  else delete env.NODE_OPTIONS;
  delete env.KANBAN_NODE_OPTION;
  if (env.PATH) env.PATH = env.PATH.split(`${__dirname}:`).join('');
}

function record(result) {
  attempt(() => writeSync(descriptor, toLine(result)));
}

// For a result that may not hold. Returns a function that takes it back.
function recordForNow(result) {
  const path = `${__dirname}/${process.pid}.for-now.jsonl`;
  attempt(() => writeFileSync(path, toLine(result)));
  return () => attempt(() => rmSync(path));
}

// Call this when a runner is made to exit with 0 although tests failed.
function noteGoingOn() {
  attempt(() => writeFileSync(`${__dirname}/went-on`, ''));
}

// Reporting must never fail a test.
function attempt(action) {
  try {
    action();
  } catch (_) {
    // The check's exit code still counts.
  }
}

// `titles` are those of the enclosing suites and of the test. A whole file has none.
function toLine({ file, titles = [], project, status, errors = [], hidesRest = false }) {
  const name = [file, ...titles].filter(Boolean).join(' > ');
  const message = errors.map(explain).join('\n').replace(COLOURS, '').replace(FOREIGN_FRAMES, '');
  const line = {
    name: wellFormed(project && titles.length ? `${name} [${project}]` : name),
    status,
    file,
    message: wellFormed(message.trim().slice(0, MAX_MESSAGE)),
    hides_rest: hidesRest,
  };
  return `${JSON.stringify(line)}\n`;
}

// Anything can be thrown, and an error's stack need not hold its message.
function explain(error) {
  if (typeof error === 'string') return error;
  if (!error || typeof error.message !== 'string') return inspect(error);
  const stack = String(error.stack || '');
  const text = stack.includes(error.message) ? stack : `${error.message}\n${stack}`;
  const hasDiff = typeof error.diff === 'string' && error.diff.includes('\n'); // from Vitest
  return hasDiff ? `${text}\n${error.diff}` : text;
}

// Half of a surrogate pair would make the line invalid JSON.
function wellFormed(text) {
  return Buffer.from(text).toString();
}

module.exports = { attempt, claim, noteGoingOn, record, recordForNow };
