// For the viewer's script, as the build has joined it.
module.exports = [
  require("@eslint/js").configs.recommended,
  { files: ["**/viewer.js"], languageOptions: { globals: require("globals").browser } },
  { files: ["tests/*.js", "*.cjs"], languageOptions: { sourceType: "commonjs", globals: require("globals").node } },
];
