// Writes the types that `#api` names, from the OpenAPI document of a Tollgate that it starts.
// TOLLGATE_BINARY names a program that is already built. Without it, Cargo builds one.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtempDisposable, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { setTimeout } from "node:timers/promises";
import { compile } from "json-schema-to-typescript";

/** @import { JSONSchema } from "json-schema-to-typescript" */
/** @typedef {{name: string, in?: string, required: boolean, schema: JSONSchema}} Field */
/** @typedef {{required: boolean, content?: Record<string, {schema: JSONSchema}>}} Message */
/** @typedef {{parameters: Field[], requestBody?: Message, responses: Record<string, Message>}} Operation */

const TOKEN = randomUUID();

/** @param {string} stateDir */
function serve(stateDir) {
  const flags = ["--limit=1/s", "--decision=127.0.0.1:0", "--admin=127.0.0.1:0"];
  const command = ["serve", ...flags, "--log-level=error", `--state-dir=${stateDir}`];
  const binary = process.env.TOLLGATE_BINARY;
  return spawn(binary || "cargo", binary ? command : ["run", "--bin=tollgate", "--", ...command], {
    env: { ...process.env, TOLLGATE_ADMIN_TOKEN: TOKEN },
    stdio: "inherit",
  });
}

async function fetchDocument() {
  await using state = await mkdtempDisposable(`${tmpdir()}/tollgate-`);
  const server = serve(state.path);
  const exit = once(server, "exit");
  try {
    while ((server.exitCode ?? server.signalCode) === null) {
      await setTimeout(50);
      const address = await readFile(`${state.path}/admin-address`, "utf8").catch(() => null);
      if (!address) continue;
      const headers = { Authorization: `Bearer ${TOKEN}` };
      const response = await fetch(`http://${address.trim()}/v1/openapi.json`, { headers });
      return JSON.parse((await response.text()).replaceAll("#/components/schemas/", "#/$defs/"));
    }
    throw new Error("Tollgate did not start");
  } finally {
    server.kill();
    await exit;
  }
}

/** @param {Field[]} fields @returns {JSONSchema} */
const object = (fields) => ({
  type: "object",
  properties: Object.fromEntries(fields.map(({ name, schema }) => [name, schema])),
  required: fields.filter(({ required }) => required).map(({ name }) => name),
});

/** @param {string} name @param {JSONSchema} schema @returns {Field} */
const field = (name, schema, required = true) => ({ name, schema, required });

/** @param {Message} [message] @returns {JSONSchema} */
const json = (message) => message?.content?.["application/json"]?.schema ?? { type: "null" };

/** What the page's `call` takes and returns for one route. @param {Operation} operation */
function signature({ parameters, requestBody, responses }) {
  const request = Object.entries(Object.groupBy(parameters, (parameter) => parameter.in ?? "")).map(
    ([place, fields = []]) => field(place, object(fields.map(nullable)), place === "path"),
  );
  if (requestBody) request.push(field("body", json(requestBody), requestBody.required));
  const success = Object.entries(responses).find(([status]) => status.startsWith("2"));
  return object([field("request", object(request)), field("response", json(success?.[1]))]);
}

/** `call` leaves a null out of the query. @param {Field} parameter @returns {Field} */
const nullable = ({ name, schema, required }) =>
  field(name, required ? schema : { anyOf: [schema, { type: "null" }] }, required);

const { paths, components } = await fetchDocument();
const routes = Object.entries(paths).flatMap(([path, operations]) =>
  Object.entries(operations).map(([method, operation]) =>
    field(`${method.toUpperCase()} ${path}`, signature(operation)),
  ),
);
const schema = { ...object(routes), $defs: components.schemas };
const types = await compile(schema, "Routes", { additionalProperties: false });
await mkdir("target/dashboard", { recursive: true });
await writeFile("target/dashboard/api.d.ts", types);
