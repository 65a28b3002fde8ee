#!/usr/bin/env node
// Usage: speedscope-import.js PACKAGE_DIR FILE
// Reads FILE with the importer in speedscope's npm package. Prints JSON: its warnings, and for each profile its name
// and its call tree, as the stack, the self weight and the total weight of each node.
"use strict";
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [packageDir, filePath] = process.argv.slice(2);

// The package has only the page's bundle. This makes its last statement hand over the importer, and draw nothing.
function loadImporter(console) {
  const folder = path.join(packageDir, "dist", "release");
  const name = fs.readdirSync(folder).find((entry) => /^speedscope-.*\.js$/.test(entry));
  const bundle = fs.readFileSync(path.join(folder, name), "utf8");
  const [, exports] = bundle.match(/\((\w+),\{importFromFileSystemDirectoryEntry:/);
  const [loading] = bundle.match(new RegExp(`\\([\\w$]+\\(\\),${exports}\\)`));
  const ending = bundle.lastIndexOf("console.log(`speedscope v");

  // It stands for whatever the page asks of a browser as it starts.
  const anything = new Proxy(function () {}, {
    get: (_, key) => (key === Symbol.toPrimitive ? () => "" : anything),
    apply: () => anything,
    construct: () => anything,
  });
  const location = { hash: "", protocol: "file:" };
  const page = { console, location, TextDecoder, TextEncoder, setTimeout, clearTimeout };
  for (const key of ["document", "navigator", "localStorage", "matchMedia", "addEventListener"]) page[key] = anything;
  page.window = page.self = page;
  return vm.runInNewContext(`${bundle.slice(0, ending)}return ${loading}})()`, page);
}

function listNodes(node, stack) {
  return node.children.flatMap((child) => {
    const inner = [...stack, child.frame.name];
    return [[inner, child.getSelfWeight(), child.getTotalWeight()], ...listNodes(child, inner)];
  });
}

async function main() {
  const warnings = [];
  const importer = loadImporter({ log() {}, warn: (text) => warnings.push(text), error: console.error });
  const bytes = new Uint8Array(fs.readFileSync(filePath));
  const group = await importer.importProfilesFromArrayBuffer(path.basename(filePath), bytes.buffer);
  const profiles = group.profiles.map((profile) => ({
    name: profile.getName(),
    nodes: listNodes(profile.getAppendOrderCalltreeRoot(), []),
  }));
  console.log(JSON.stringify({ warnings, profiles }));
}

main();
