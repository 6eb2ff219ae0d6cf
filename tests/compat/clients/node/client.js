const { CompressionTypes, Kafka, logLevel } = require("kafkajs");

const [bootstrap, command, ...args] = process.argv.slice(2);
const toStderr = () => (entry) => console.error(JSON.stringify(entry.log));
const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.WARN, logCreator: toStderr });
const compressions = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };

async function produce(topic, value, ...codecs) {
  const producer = kafka.producer();
  await producer.connect();
  for (const key of codecs) {
    await producer.send({ topic, compression: compressions[key], messages: [{ key, value }] });
  }
  await producer.disconnect();
}

async function consume(topic, groupId) {
  // Heartbeats go out only between fetches.
  const consumer = kafka.consumer({ groupId, heartbeatInterval: 100, maxWaitTimeInMs: 100 });
  process.on("SIGTERM", () => consumer.disconnect());
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message: { offset, key, value } }) =>
      console.log(`${partition} ${offset} ${key} ${value ?? "NULL"}`),
  });
}

async function transact(topic, group, ending) {
  const producer = kafka.producer({ transactionalId: group, idempotent: true });
  await producer.connect();
  const transaction = await producer.transaction();
  await transaction.send({ topic, messages: [{ key: ending, value: ending }] });
  const topics = [{ topic, partitions: [{ partition: 0, offset: "1" }] }];
  await transaction.sendOffsets({ consumerGroupId: group, topics });
  await transaction[ending]();
  await producer.disconnect();
}

({ produce, consume, transact })[command](...args);
