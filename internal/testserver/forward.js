// @ts-check
// Runs Fluentd's Node.js Forward server. The argument is its options as JSON.
// Prints "ready", and then one line of JSON for each event.
const { FluentServer } = require("@fluent-org/logger");

/**
 * @param {string} tag
 * @param {{epoch: number, nano: number} | number} time
 * @param {object} record
 */
function print(tag, time, record) {
  const { epoch, nano } = typeof time === "number" ? { epoch: time, nano: 0 } : time;
  console.log(JSON.stringify({ tag, epoch, nano, record }));
}

const server = new FluentServer(JSON.parse(process.argv[1]));
server.on("entry", print);
server.listen().then(() => console.log("ready"));
