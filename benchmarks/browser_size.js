// What a page downloads for our browser entry, beside its peers, bundled and gzipped alike.
// node benchmarks/browser_size.js
const { gzipSync } = require("node:zlib");

const resolveDir = `${__dirname}/../sdks/js/`;
const { buildSync } = require("node:module").createRequire(resolveDir)("esbuild");

const PROGRAMS = {
  "ab-assign/browser": 'export * from "ab-assign/browser";',
  GrowthBook: 'export { GrowthBook } from "@growthbook/growthbook";',
  "OpenFeature with its OFREP provider": `
    export { OpenFeature } from "@openfeature/web-sdk";
    export { OFREPWebProvider } from "@openfeature/ofrep-web-provider";`,
};

let ours;
for (const [name, contents] of Object.entries(PROGRAMS)) {
  const options = { bundle: true, minify: true, format: "esm", write: false };
  const [bundle] = buildSync({ stdin: { contents, resolveDir }, ...options }).outputFiles;
  const bytes = gzipSync(bundle.contents).length;
  ours ??= bytes;
  console.log(`${name}: ${bytes.toLocaleString("en")} bytes gzipped, ${(bytes / ours).toFixed(1)}×`);
}
