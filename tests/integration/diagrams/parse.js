// Reads a JSON list of diagrams on stdin, and prints Mermaid's complaint about each, or null.
import { text } from "node:stream/consumers";
import { JSDOM } from "jsdom";

globalThis.window = new JSDOM("").window;
globalThis.document = window.document;
const { default: mermaid } = await import("mermaid");

const complaints = [];
for (const diagram of JSON.parse(await text(process.stdin))) {
  complaints.push(await mermaid.parse(diagram).then(() => null, String));
}
console.log(JSON.stringify(complaints));
