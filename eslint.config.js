import js from "@eslint/js";
import globals from "globals";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  { ignores: ["src/"], languageOptions: { globals: globals.node } },
  { files: ["src/**/*.js", "tests/browser/**/*.js"], languageOptions: { globals: globals.browser } },
  {
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property, message: "Text stays text." }))],
    },
  },
];
