// The receivers whose last test message from this browser was sent successfully.
import { announce } from "../shared/events.js";

const getStorageKey = ({ name }) => `sitewatch-tested-receiver:${name}`;

export function saveTestResult(receiver, { ok }) {
  if (ok) localStorage.setItem(getStorageKey(receiver), String(receiver.version));
  else localStorage.removeItem(getStorageKey(receiver));
  announce("receiver-tested");
}

/** Returns false if `receiver` was edited after its test. */
export const hasPassedTest = (receiver) =>
  localStorage.getItem(getStorageKey(receiver)) === String(receiver.version);
