// Compiles src/ into dist/: as ES modules, as CommonJS, and the browser entry for a script tag.
// `npm run lint` checks the types.
import { rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { buildSync } from "esbuild";

// Importing it would first scan all of its source for exports.
const ts = createRequire(import.meta.url)("typescript");

rmSync("dist", { recursive: true, force: true });
for (const path of ["tsconfig.json", "src/browser/tsconfig.json"]) {
  const { config } = ts.readConfigFile(path, ts.sys.readFile);
  const { fileNames, options } = ts.parseJsonConfigFileContent(config, ts.sys, dirname(path));
  for (const [outDir, module, type] of [
    ["dist/esm", ts.ModuleKind.ES2022, "module"],
    ["dist/cjs", ts.ModuleKind.CommonJS, "commonjs"],
  ]) {
    const { emitSkipped } = ts
      .createProgram(fileNames, { ...options, outDir, module, noCheck: true })
      .emit();
    if (emitSkipped) throw new Error(`${outDir} could not be built: run npm run lint`);
    writeFileSync(`${outDir}/package.json`, JSON.stringify({ type }));
  }
}
buildSync({
  entryPoints: ["dist/esm/browser/index.js"],
  outfile: "dist/ab-assign.min.js",
  globalName: "Assign",
  bundle: true,
  minify: true,
});
