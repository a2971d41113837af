// Every Node process of a check loads this, so it does little, in syntax that old versions know.
'use strict';

if (process.env.KANBAN_IN_TEST) return; // a test in another language started this process

const Module = require('module');

const script = process.argv[1] || '';
const PACKAGE_MANAGER = /\/(npm|npx|pnpm|yarn)(-[\w.]+)?(\.[cm]?js)?$/;

// Jest and Mocha are known by the modules that they load, as many programs start them.
const MODULES = [
  [/\/@jest\/test-result\/build\/index\.js$/, (m) => require('./jest.cjs').hookResults(m)],
  [/\/@jest\/core\/build\/(index|jest)\.js$/, (m) => require('./jest.cjs').hookRun(m)],
  [/\/@jest\/reporters\/build\/index\.js$/, (m) => require('./jest.cjs').hookReporters(m)],
  [/\/jest-config\/build\/index\.js$/, (m) => require('./jest.cjs').hookConfig(m)],
  [/\/mocha\/lib\/mocha\.c?js$/, (m) => require('./mocha.cjs').hook(m.exports)],
];

function attempt(hook, argument) {
  try {
    hook(argument);
  } catch (_) {
    // An unknown version. The check's exit code still counts.
  }
}

// Puts ./node first in PATH. It must be done at the last moment, as Yarn adds a `node` of its own.
function wrapNodeInScripts() {
  const processes = require('child_process');
  const { spawn } = processes;
  processes.spawn = function (...args) {
    const options = args[args.length - 1];
    if (options && options.env && options.env.PATH) {
      const env = { ...options.env, PATH: `${__dirname}:${options.env.PATH}` };
      args[args.length - 1] = { ...options, env };
    }
    return spawn.apply(this, args);
  };
}

const load = Module.prototype.load;
Module.prototype.load = function (file) {
  const result = load.apply(this, arguments);
  for (const [pattern, hook] of MODULES) if (pattern.test(file)) attempt(hook, this);
  return result;
};

if (PACKAGE_MANAGER.test(script)) {
  wrapNodeInScripts();
} else if (/\/vitest(\.mjs)?$/.test(script)) {
  attempt(() => require('./vitest.cjs').hook(script));
} else if (process.env.NODE_TEST_CONTEXT || /test|spec/.test([script, ...process.execArgv])) {
  attempt(() => require('./node-test.cjs').hook(script));
}
