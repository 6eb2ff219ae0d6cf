// Takes a registry's URL and a JSON list of cases. For each, it registers the schema, encodes the
// value, and decodes another program's bytes.
const { SchemaRegistry } = require("@kafkajs/confluent-schema-registry");

async function main(host, cases) {
  const results = [];
  for (const { subject, type, schema, value, theirs } of JSON.parse(cases)) {
    const decoded = await new SchemaRegistry({ host }).decode(Buffer.from(theirs, "hex"));
    const registry = new SchemaRegistry({ host });
    const { id } = await registry.register({ type, schema }, { subject });
    results.push({ id, decoded, ours: (await registry.encode(id, value)).toString("hex") });
  }
  console.log(JSON.stringify(results));
}

main(...process.argv.slice(2));
