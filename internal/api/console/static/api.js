// The node's HTTP API.

import { encodeName, hex, keyOf } from "./names.js";

// A node answers within 5 seconds, even if only to say that it cannot serve.
const patienceMs = 8000;
const tokenItem = "latchkey-token";

export const token = {
  get: () => sessionStorage.getItem(tokenItem),
  set: (value) => sessionStorage.setItem(tokenItem, value),
  forget: () => sessionStorage.removeItem(tokenItem),
};

// A Problem is an error of the API, or has the code "unreachable".
export class Problem extends Error {
  constructor({ code, detail }) {
    super(detail);
    this.code = code;
  }
}

// The API refuses empty parameters, so they are left out.
const query = (params) =>
  Object.entries(params)
    .filter(([name, value]) => value !== undefined && (value !== "" || name === "prefix"))
    .map(([name, value], i) => `${i ? "&" : "?"}${name}=${encodeName(value)}`)
    .join("");

export async function request(path, params = {}, { signal, timeoutMs = patienceMs, ...options } = {}) {
  // A header is a string of bytes.
  const bearer = token.get() && String.fromCharCode(...new TextEncoder().encode(token.get()));
  const response = await fetch(path + query(params), {
    ...options,
    headers: bearer ? { Authorization: `Bearer ${bearer}` } : {},
    credentials: "omit", // Or a 401 would open the browser's own password box.
    cache: "no-store",
    signal: AbortSignal.any([signal, AbortSignal.timeout(timeoutMs)].filter(Boolean)),
  }).catch(() => {
    throw new Problem({ code: "unreachable", detail: "the node does not answer" });
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => undefined);
  throw new Problem(problem?.code && problem.detail ? problem : { code: "unreachable", detail: `a proxy answers ${response.status} for the node` });
}

export const json = async (...call) => (await request(...call)).json();

export const text = async (...call) => (await request(...call)).text();

// readKey returns a key's item, with its value and TTL, or undefined: now, or at a revision.
// A key sorts first among those that begin with it.
export async function readKey(key, signal, { revision, values } = {}) {
  const { items } = await json("v1/kv", { prefix: key, limit: 1, revision, values }, { signal });
  const item = items.find((candidate) => keyOf(candidate) === key);
  return item && { ...item, key };
}

// After any other error, the same write may yet succeed.
export const isFinal = (error) => ["condition_failed", "lock_lost", "bad_request", "too_large"].includes(error.code);

// A Write is one thing that the user asked for. However often it is sent, it has one
// idempotency key, so it takes effect once, and a repeat learns how the first attempt ended.
export class Write {
  #frame;
  #inDoubt = false;

  // It goes as a batch, whose paths are in its body. In a URL, the browser would resolve
  // the names "." and "..", however they were escaped.
  constructor(method, space, name, params = {}, value = new Uint8Array()) {
    const idempotencyKey = Array.from(crypto.getRandomValues(new Uint8Array(16)), hex).join("");
    this.#frame = new Blob([`${method} /v1/${space}/${encodeName(name)}${query(params)} ${value.length} ${idempotencyKey}\n`, value, "\n"]);
  }

  // inDoubt is set while an attempt may have taken effect unseen.
  get inDoubt() {
    return this.#inDoubt;
  }

  async send() {
    try {
      const answer = await this.#attempt();
      this.#inDoubt = false;
      return answer;
    } catch (error) {
      const unanswered = !(error instanceof Problem) || ["unreachable", "outcome_unknown"].includes(error.code);
      this.#inDoubt = !isFinal(error) && (this.#inDoubt || unanswered);
      if (error.code === "unauthorized") dispatchEvent(new Event("unauthorized"));
      if (!this.#inDoubt) throw error;
      const cause = unanswered ? "no answer came" : "the node cannot take the repeat now";
      throw new Problem({ code: "outcome_unknown", detail: `${cause}, so this may or may not have taken effect. Try again to find out: it is never done twice` });
    }
  }

  async #attempt() {
    const result = await text("v1/batch", {}, { method: "POST", body: this.#frame });
    const answer = JSON.parse(result.slice(result.indexOf("\n")));
    if (Number(result.split(" ", 2)[1]) >= 400) throw new Problem(answer);
    return answer;
  }
}
