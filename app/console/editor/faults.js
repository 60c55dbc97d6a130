// What is wrong with the draft, checked here and by the API while it is edited.
import { useEffect, useState } from "preact/hooks";
import { call } from "../shared/api.js";
import { getFieldLabel, translateMessage } from "../shared/errors.js";
import { sentence, words } from "../shared/format.js";
import { findCycleNodeIds } from "./draft.js";

const DEBOUNCE_MS = 250;
const GRAPH_PHRASES = [
  [/^\w+ takes .* outgoing connection, and has 0/, "add a connection from it to the next node"],
  [/^\w+ takes .* incoming connection, and has 0/, "add a connection that leads to it"],
  [
    /^\w+ takes exactly one incoming .*/,
    "only one connection may lead to it: join several with Or",
  ],
  [/\b(ALERT|START|[A-Z]+DAYS?|WEEKEND)\b/g, words],
  [/\b(\d\d:\d\d):00\b/g, "$1"],
];
// The nodes concerned carry their own, more precise errors.
const REDUNDANT_MESSAGE = /^(the node has no connection|exactly one node must have no incoming)/;

/** Returns the message of `fault` in the words of the editor's labels. */
export function describeFault({ field = "", message }) {
  const [, name] = field.split("nodeConfig.");
  if (!name)
    return sentence(
      GRAPH_PHRASES.reduce((text, phrase) => text.replace(...phrase), translateMessage(message)),
    );
  const label = getFieldLabel(name);
  return sentence(
    translateMessage(message.startsWith(name) ? message.replace(name, label) : message),
  );
}

function findNodeGaps({ nodeId, nodeName, nodeConfig }) {
  const invalidNames = Object.keys(nodeConfig).filter((name) => Number.isNaN(nodeConfig[name]));
  return [
    !nodeName.trim() && { nodeId, message: "the node needs a name" },
    ...invalidNames.map((name) => ({
      nodeId,
      message: `${getFieldLabel(name)} is not a valid number`,
    })),
  ];
}

/** The faults that the API cannot attribute to a node or a label, or that JSON cannot carry. */
function findGaps(draft) {
  const { flowName, nodes, connections, schedules, parameters } = draft;
  return [
    !connections.length && {
      message: "lead from Start to a condition, and from there to an alert",
    },
    !flowName.trim() && { message: "the flow needs a name" },
    schedules.some(({ startTime, endTime }) => !startTime || !endTime) && {
      message: "fill in From and Until of each time range",
    },
    ...Object.entries(parameters).map(
      ([name, value]) =>
        !Number.isFinite(value) && { message: `the parameter “${name}” needs a number` },
    ),
    ...nodes.flatMap(findNodeGaps),
    ...findCycleNodeIds(draft).map((nodeId) => ({
      nodeId,
      message: "its connections form a cycle",
    })),
  ].filter(Boolean);
}

export function refuseGaps(draft) {
  const [gap] = findGaps(draft);
  if (gap) throw new Error(gap.message);
}

/** Rethrows the API's rejection of a draft, with its first fault in the editor's words. */
export function rethrowFault(error) {
  if (error.code !== "FLOW_VALIDATION_FAILED" || !error.errors) throw error;
  const [first, ...others] = error.errors;
  throw new Error(describeFault(first) + (others.length ? `, and ${others.length} more` : ""));
}

export function useFaults(roomId, draft) {
  const [faults, setFaults] = useState([]);
  const gaps = findGaps(draft);
  useEffect(() => {
    if (gaps.length) return setFaults([]);
    let isCurrent = true;
    const validate = () =>
      call("POST", `site/rooms/${roomId}/validate-flow`, draft)
        .catch(({ message }) => ({ errors: [{ message }] }))
        .then(({ errors }) => isCurrent && setFaults(errors));
    const timer = setTimeout(validate, DEBOUNCE_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [draft]);
  return gaps.length ? gaps : faults.filter(({ message }) => !REDUNDANT_MESSAGE.test(message));
}
