// Compiles src/ into dist/, once as ES modules and once as CommonJS. `npm run lint` checks the types.
import { rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";

// Importing it would first scan all of its source for exports.
const ts = createRequire(import.meta.url)("typescript");
const { config } = ts.readConfigFile("tsconfig.json", ts.sys.readFile);
const { fileNames, options } = ts.parseJsonConfigFileContent(config, ts.sys, ".");

rmSync("dist", { recursive: true, force: true });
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
