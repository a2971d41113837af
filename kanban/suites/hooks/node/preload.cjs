// Every Node process of a check loads this, so it does little, in syntax that old versions know.
'use strict';

const Module = require('module');

const script = process.argv[1] || '';
const PACKAGE_MANAGER = /\/(npm|npx|pnpm|yarn)(-[\w.]+)?(\.[cm]?js)?$/;

// Jest and Mocha are known by the modules that they load, as many programs start them.
const MODULES = [
  [/\/@jest\/test-result\/build\/index\.js$/, (module) => require('./jest.cjs').hookResults(module)],
  [/\/jest-config\/build\/index\.js$/, (module) => require('./jest.cjs').hookConfig(module)],
  [/\/mocha\/lib\/mocha\.c?js$/, (module) => require('./mocha.cjs').hook(module.exports)],
];

function attempt(hook, argument) {
  try {
    hook(argument);
  } catch (_) {
    // An unknown version. The check's exit code still counts.
  }
}

const load = Module.prototype.load;
Module.prototype.load = function (file) {
  const result = load.apply(this, arguments);
  for (const [pattern, hook] of MODULES) if (pattern.test(file)) attempt(hook, this);
  return result;
};

if (PACKAGE_MANAGER.test(script)) {
  process.env.PATH = `${__dirname}:${process.env.PATH}`; // for ./node
} else if (/\/vitest(\.mjs)?$/.test(script)) {
  attempt(() => require('./vitest.cjs').hook(script));
} else if (process.env.NODE_TEST_CONTEXT || /test|spec/.test([script, ...process.execArgv])) {
  attempt(() => require('./node-test.cjs').hook(script));
}
