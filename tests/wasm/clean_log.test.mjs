// Runs the Node.js example on the wasm32 module that TENSLET_WASM names.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

const modulePath = process.env.TENSLET_WASM;
const examplePath = join(import.meta.dirname, "../../c_examples/clean_log.mjs");

function runExample(csv) {
  using directory = mkdtempDisposableSync(join(tmpdir(), "tenslet-"));
  const logPath = join(directory.path, "log.csv");
  writeFileSync(logPath, csv);
  return spawnSync(process.execPath, [examplePath, modulePath, logPath], { encoding: "utf8" });
}

test("the module has no imports", () => {
  assert.deepEqual(WebAssembly.Module.imports(new WebAssembly.Module(readFileSync(modulePath))), []);
});

test("a spike and a gap are repaired, and other readings are unchanged", () => {
  const scales = [1, 10, 1000];
  const expected = Array.from({ length: 300 }, (_, time) =>
    scales.map((scale, series) => scale * (Math.sin(0.1 * time) + 0.01 * Math.sin(1e3 * time * time + series))));
  const readings = structuredClone(expected);
  readings[100][1] += 50;
  readings[200][2] = readings[201][2] = "";

  const { status, stdout, stderr } = runExample(["flow,level,pressure", ...readings].join("\n"));
  assert.equal(stderr, "level: spike in frames 100 to 100\npressure: gap in frames 200 to 201\n");
  assert.equal(status, 0);
  const repaired = stdout.trim().split("\n").slice(1).map((line) => line.split(",").map(Number));
  for (const [time, series] of [[100, 1], [200, 2], [201, 2]]) {
    assert.ok(Math.abs(repaired[time][series] - expected[time][series]) < 0.05 * scales[series]);
    repaired[time][series] = expected[time][series];
  }
  assert.deepEqual(repaired, expected);
});

test("an invalid log is rejected with its cause", () => {
  for (const [csv, message] of [
    ["a,b\n,\n,\n", "x: every entry is missing"],
    ["a,b\n", "x: mode 0 has size 0"],
    ["a,b\n1,2\n3\n", "line 3 has 1 cells, not 2"],
    ["a,b\n1,on\n", 'line 2, column b: "on" is not a number'],
  ]) {
    const { status, stdout, stderr } = runExample(csv);
    assert.deepEqual({ status, stdout, stderr }, { status: 1, stdout: "", stderr: `${message}\n` });
  }
});
