// Calls to the API, as the user who signed in.
import { useEffect, useState } from "preact/hooks";
import { translateMessage } from "./errors.js";
import { announce, useEvent } from "./events.js";

const READ_TIMEOUT_MS = 15_000;
const WRITE_TIMEOUT_MS = 300_000;
const RETRY_SECONDS = 5;
/** Matches every version of a resource that exists. */
export const ANY_VERSION = "*";

const entityTags = new WeakMap();
// The idempotency key of each POST whose result is unknown, by path and body.
const pendingKeys = new Map();

// From the latest response of auth/session, or of a route that starts a session.
let csrfToken;

export const identity = () =>
  JSON.parse(sessionStorage.getItem("identity")) ?? { userId: "1", role: "ADMIN", token: "" };

export function setIdentity(values) {
  sessionStorage.setItem("identity", JSON.stringify(values));
  announce("changed");
}

const readJson = (response) =>
  response.status !== 204 && response.headers.get("Content-Type")?.includes("json")
    ? response.json()
    : null;

/** Resolves to a successful response. A rejection has a `message`, and any response's `status`. */
export async function sendRequest(method, path, { body, extraHeaders, timeoutMs }) {
  const { userId, role, token } = identity();
  const headers = { "X-User-Id": userId, "X-User-Role": role, Prefer: "handling=strict" };
  if (token) headers.Authorization = `Bearer ${token}`;
  if (csrfToken) headers["X-CSRF-Token"] = csrfToken;
  Object.assign(headers, extraHeaders);
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const signal = AbortSignal.timeout(timeoutMs);
  const response = await fetch(`api/${path}`, { method, headers, body, signal }).catch(() => {
    throw new Error("sitewatch does not answer");
  });
  if (response.ok) return response;
  const answer = await readJson(response);
  const challenge = response.headers.get("WWW-Authenticate");
  if (challenge === "Bearer") announce("token-refused", token);
  else if (challenge) announce("sign-in-required");
  const apiMessage = answer?.message ?? `the server answered ${response.status}`;
  throw Object.assign(new Error(translateMessage(apiMessage)), {
    apiMessage,
    status: response.status,
    code: answer?.code,
    errors: answer?.errors,
    isConflict: response.status === 412,
  });
}

/** Resolves to the response's JSON body, or else `{version}` of its ETag. Rejects like `sendRequest`. */
export async function call(method, path, body, extraHeaders) {
  const timeoutMs = method === "GET" ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS;
  const response = await sendRequest(method, path, { body, extraHeaders, timeoutMs });
  const answer = await readJson(response);
  csrfToken = answer?.csrfToken ?? csrfToken;
  const entityTag = response.headers.get("ETag")?.match(/"(.*)"/)?.[1];
  if (entityTag && answer) entityTags.set(answer, entityTag);
  return answer ?? (entityTag ? { version: entityTag } : null);
}

/** Returns the version of a loaded `resource`: its `version` field, or the ETag of its response. */
export const getVersion = (resource) => resource.version ?? entityTags.get(resource);

/** Sends a POST. If the response is lost, a repetition has the same key and creates nothing. */
async function postOnce(path, body, headers) {
  const request = JSON.stringify([path, body]);
  const key = pendingKeys.get(request) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  pendingKeys.set(request, key);
  const answer = await call("POST", path, body, { ...headers, "Idempotency-Key": key });
  pendingKeys.delete(request);
  return answer;
}

/**
 * A call after which everything on the page is loaded again. With a `version`, it rejects with
 * `isConflict` if the resource has changed. Unless `mayCreate` is set, a room or sensor that the
 * request names must exist.
 */
export async function change(method, path, body, { version, mayCreate } = {}) {
  const headers = {};
  if (version) headers["If-Match"] = version === ANY_VERSION ? version : `"${version}"`;
  if (mayCreate) headers.Prefer = "handling=lenient";
  const sending =
    method === "POST" ? postOnce(path, body, headers) : call(method, path, body, headers);
  const answer = await sending.catch((error) => {
    if (error.isConflict) announce("changed");
    throw error;
  });
  announce("changed");
  return answer;
}

/**
 * Loads a path or a list of them, again `seconds` after each answer, and after every change.
 * A hidden tab rests.
 * When a load fails, `data` stays beside `error`; `at` tells how old it is.
 * `isExpired` marks data that missed its refreshes, as in a tab that was hidden.
 */
export function useLoad(paths, seconds) {
  const path = paths && `${paths}`;
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  const reload = () => setRound((round) => round + 1);
  const reloadIfSeen = () => document.hidden || reload();
  useEvent("changed", reload);
  useEvent("visibilitychange", reloadIfSeen);
  useEffect(() => {
    if (!path) return;
    let timer;
    let isCurrent = true;
    const settle = (next, wait) => {
      if (!isCurrent) return;
      setState((last) => ({ ...(last.path === path && last), path, ...next }));
      if (wait) timer = setTimeout(reloadIfSeen, wait * 1000);
    };
    const get = (path) => call("GET", path);
    (Array.isArray(paths) ? Promise.all(paths.map(get)) : get(paths)).then(
      (data) => settle({ data, at: Date.now() / 1000, error: null }, seconds),
      (error) => settle({ error }, RETRY_SECONDS),
    );
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [path, round]);
  const result = path && state.path === path ? state : {};
  const isExpired = Date.now() / 1000 - result.at > seconds + READ_TIMEOUT_MS / 1000;
  return { ...result, isExpired, reload };
}
