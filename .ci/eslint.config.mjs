import js from "@eslint/js";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": ["error", { destructuring: "all" }] } },
  {
    // The page's scripts share one scope, so it is tsc, which sees them together, that finds undefined names.
    files: ["src/**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local", argsIgnorePattern: "^_" }] },
  },
  // Much of a browser test runs in the page, with the page's names.
  { files: ["tests/**/*.mjs"], rules: { "no-undef": "off" } },
];
