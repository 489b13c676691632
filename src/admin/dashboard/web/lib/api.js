// The admin API.

export const AUTH = "/api/dashboard-auth";
export const POOL = "/v2/admin/firecrawl";

const TIMEOUT_MS = 45_000;

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** Something to tell the operator, beside `field` if there is one. */
export class Fault extends Error {
  /**
   * @param {string} message
   * @param {string | null} [field]
   */
  constructor(message, field = null) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.field = field;
  }
}

/** @param {unknown} error */
export function asFault(error) {
  if (error instanceof Fault) return error;
  console.error(error);
  return new Fault("The dashboard ran into a fault of its own. Reload the page.");
}

/** @type {() => Promise<unknown>} */
let signInAgain = async () => {};

/** @param {typeof signInAgain} handler Runs when the session has ended; the request is then sent again. */
export function onSignedOut(handler) {
  signInAgain = handler;
}

/** @type {(path: string, query?: Query) => string} Leaves out what is blank. */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** @type {(method: string, path: string, body?: object) => Promise<any>} */
export async function send(method, path, body) {
  let reply, json;
  try {
    const headers = { "content-type": "application/json" };
    reply = await fetch(path, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) });
    json = await reply.json();
  } catch {
    throw new Fault(
      reply ? `The gateway's answer (${reply.status}) could not be read.` : "The gateway did not answer.",
    );
  }
  if (reply.ok) return json;
  if (reply.status === 401 && !path.startsWith(AUTH)) {
    await signInAgain();
    return send(method, path, body);
  }
  throw new Fault(json.error?.message ?? `The gateway answered ${reply.status}.`, json.error?.field);
}

/** @type {(path: string, query?: Query) => Promise<any>} */
export const get = (path, query) => send("GET", withQuery(path, query));

/** @type {(path: string, body?: object) => Promise<any>} */
export const post = (path, body = {}) => send("POST", path, body);

/** @type {() => Promise<Api.Account[]>} */
export const accounts = async () => (await get(`${POOL}/accounts`)).accounts;

/** @type {() => Promise<Api.Group[]>} */
export const groups = async () => (await get("/admin/groups")).groups;

/** @type {() => Promise<Api.Runtime>} */
export const runtime = () => get("/api/settings/firecrawl-runtime");
