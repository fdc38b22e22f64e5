// Cleans a sensor log in Node.js 26, through the C ABI of the module that `make wasm` builds.
//
//     node c_examples/clean_log.mjs build/tenslet.wasm log.csv > repaired.csv
//
// The log has a header and then one row of unquoted numbers for each frame. An empty cell is a missing reading.
// The faults are listed on standard error.

import { readFile } from "node:fs/promises";

const EVENT_KINDS = ["spike", "gap", "stuck", "noisy", "offset", "drift"];
const MAX_EVENT_COUNT = 10_000;
// On wasm32, size_t and pointers have 4 bytes. These are the sizes of tlet_series_event_f64 and tlet_report_f64,
// and the offset of the latter's `fault`.
const EVENT_SIZE = 32, REPORT_SIZE = 56, FAULT_OFFSET = 4;
const PAGE_SIZE = 65_536, MESSAGE_SIZE = 128;

/** Calls tlet_clean_series_f64 on row-major `readings`, which have `seriesCount` columns. */
function cleanSeries(module, readings, seriesCount) {
  // The module has no allocator. Each call gets its own instance, whose memory grows by each argument.
  const tenslet = new WebAssembly.Instance(module).exports, { memory } = tenslet;
  const allocateBytes = (size) => memory.grow(Math.ceil(size / PAGE_SIZE)) * PAGE_SIZE;
  const storeArray = (ArrayType, values) => {
    const address = allocateBytes(values.length * ArrayType.BYTES_PER_ELEMENT);
    new ArrayType(memory.buffer, address).set(values);
    return address;
  };
  const storeStruct = (...fields) => storeArray(Uint32Array, fields.flat());
  const allocateBuffer = (len, elementSize = 8) => [allocateBytes(len * elementSize), len];

  const { length } = readings, omitted = [0, 0];
  const dims = storeStruct(length / seriesCount, seriesCount);
  const x = storeStruct(storeArray(Float64Array, readings), length, 2, dims, 0);
  const repaired = allocateBuffer(length), events = allocateBuffer(MAX_EVENT_COUNT, EVENT_SIZE), counts = storeStruct(0, 0, 0);
  const fit = storeStruct(repaired, omitted, omitted, omitted, events, counts, omitted);
  // A struct that C passes by value, such as a tlet_buf or a tlet_fault, is passed by address.
  const work = storeStruct(allocateBuffer(tenslet.tlet_clean_series_work(2, dims, 0)));
  const report = storeStruct(REPORT_SIZE, Array(REPORT_SIZE / 4 - 1).fill(0));
  if (tenslet.tlet_clean_series_f64(x, 0, fit, 0, work, report) < 0) {
    const text = allocateBytes(MESSAGE_SIZE);
    tenslet.tlet_describe(report + FAULT_OFFSET, text, MESSAGE_SIZE);
    throw new Error(new TextDecoder().decode(new Uint8Array(memory.buffer, text, MESSAGE_SIZE)).split("\0")[0]);
  }

  const [eventCount] = new Uint32Array(memory.buffer, counts, 1);
  return {
    repaired: new Float64Array(memory.buffer, ...repaired).slice(),
    eventCount,
    events: Array.from({ length: Math.min(eventCount, MAX_EVENT_COUNT) }, (_, index) => {
      const [series, start, end, kind] = new Uint32Array(memory.buffer, events[0] + index * EVENT_SIZE, 4);
      return { series, start, end, kind: EVENT_KINDS[kind] };
    }),
  };
}

function parseRow(line, lineNumber, names) {
  const cells = line.split(",").map((cell) => cell.trim());
  if (cells.length !== names.length) throw new Error(`line ${lineNumber} has ${cells.length} cells, not ${names.length}`);
  return cells.map((cell, column) => {
    if (/^(nan)?$/i.test(cell)) return NaN;
    if (Number.isNaN(Number(cell))) throw new Error(`line ${lineNumber}, column ${names[column]}: "${cell}" is not a number`);
    return Number(cell);
  });
}

async function main([modulePath, logPath]) {
  if (!logPath) throw new Error("usage: clean_log.mjs MODULE.wasm LOG.csv");
  const module = await WebAssembly.compile(await readFile(modulePath));
  const [header, ...lines] = (await readFile(logPath, "utf8")).replace(/\r?\n$/, "").split(/\r?\n/);
  const names = header.split(",");
  const readings = lines.flatMap((line, index) => parseRow(line, index + 2, names));
  const { repaired, events, eventCount } = cleanSeries(module, readings, names.length);

  const rows = lines.map((_, frame) => repaired.subarray(frame * names.length, (frame + 1) * names.length).join(","));
  console.log([header, ...rows].join("\n"));
  for (const { series, start, end, kind } of events) console.error(`${names[series]}: ${kind} in frames ${start} to ${end - 1}`);
  if (eventCount > events.length) console.error(`${eventCount - events.length} more events`);
}

await main(process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
