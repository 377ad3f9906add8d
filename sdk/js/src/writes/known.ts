/**
 * The packages whose own variables hold nothing that a program depends on between calls.
 *
 * A call that uses any other package counts as having changed it. So a name that is missing here
 * only makes a tool run again, and a wrong one gives a wrong fork.
 */

const OBSERVERS = "@opentelemetry @sentry chalk debug langfuse langsmith picocolors pino retake-sdk winston";
// A server keeps their state. The cookies and headers that a program gives them are compared.
const CLIENTS = `axios cross-fetch form-data gaxios got ky node-fetch tough-cookie undici
  @ai-sdk @anthropic-ai @google @mistralai ai cohere-ai groq-sdk ollama openai
  @aws-sdk @azure @google-cloud @octokit @slack @smithy @supabase googleapis stripe twilio
  .prisma @elastic @prisma @redis bson ioredis kafkajs mongodb mongoose mssql mysql mysql2 neo4j-driver
  pg pg-pool postgres redis`;
const FRAMEWORKS = "@langchain/anthropic @langchain/core @langchain/langgraph @langchain/openai express langchain";
// These only compute, or keep what they know in objects that are compared.
const OTHERS = `ajv cheerio date-fns dayjs decimal.js js-yaml lodash lodash-es luxon marked nanoid
  p-limit p-retry tslib uuid valibot yaml zod`;

const KNOWN = new Set([OBSERVERS, CLIENTS, FRAMEWORKS, OTHERS].join(" ").split(/\s+/));
// These parts of Node.js keep state where no property shows it.
const STATEFUL_BUILT_IN = /^(node:)?(sqlite|vm|wasi)$/;
// Even a known package has settings for the whole process, and these calls change them.
const SETTER = new RegExp(
  String.raw`\b(process\.(chdir|umask)|dns\.setServers|setGlobalDispatcher|setDefaultOptions|_\.(mixin|uniqueId)` +
    String.raw`|dayjs\.(extend|locale|tz\.setDefault)|marked\.(use|setOptions)|Decimal\.(config|set)|z\.config)(?=\()`,
);
const PACKAGE = /^(@[^\\/]+[\\/])?[^\\/]+/;

/** The package of a file's URL, if it is one that is not known. */
export function unknownPackageAt(url: string): string | undefined {
  if (url.startsWith("node:")) return STATEFUL_BUILT_IN.test(url) ? url : undefined;
  if (url.startsWith("wasm:")) return "WebAssembly";
  return unknownPackageIn(pathInPackages(url));
}

/** Whether the file is one of a package for logging or tracing. */
export function isObserverAt(url: string): boolean {
  return OBSERVERS.split(" ").includes(pathInPackages(url).split(/[\\/]/)[0] ?? "");
}

function pathInPackages(url: string): string {
  const [, ...inside] = url.split(/[\\/]node_modules[\\/]/);
  // A URL may spell `@` with an escape.
  return inside.at(-1)?.replace(/^%40/, "@") ?? "";
}

/** The package that a path such as `pg/lib/client.js` starts with, if it is not known. */
export function unknownPackageIn(path: string): string | undefined {
  const name = PACKAGE.exec(path)?.[0].replace("\\", "/");
  // An MCP server is usually the program's own child, which starts empty in each rerun.
  if (name === "@ai-sdk/mcp") return name;
  return name && !KNOWN.has(name) && !KNOWN.has(name.split("/")[0] ?? "") ? name : undefined;
}

export function setterIn(text: string): string | undefined {
  return SETTER.exec(text)?.[0];
}

export function isStatefulBuiltIn(name: string): boolean {
  return STATEFUL_BUILT_IN.test(name);
}
