// Translates the API's error messages, which name JSON fields, into the console's vocabulary.
import { sentence, words } from "./format.js";

const FIELD_LABELS = {
  __proto__: null,
  brokerUrl: "Address",
  decimal: "Decimal mark",
  dedupWindowSec: "Cooldown (seconds)",
  devEui: "Sensor id",
  endTime: "Until",
  max: "Highest",
  measurementType: "Metric",
  min: "Lowest",
  serverName: "Name",
  startTime: "From",
  url: "Address",
};
const PHRASES = [
  [/^(Input|String|List|Value|Dictionary) should/, "must"],
  [/^Field required/, "must be filled in"],
  [/^must match pattern .*/, "has characters that are not allowed"],
  [/a valid integer.*/, "a whole number"],
  [/a (valid|finite) number.*/, "a number"],
  [/be a valid string/, "be filled in"],
  [/greater than or equal to/, "at least"],
  [/less than or equal to/, "at most"],
  [/ after validation/, ""],
  [/\[Errno -?\d+\] /, ""],
  [/^min must not be above max/, "“Lowest” must not be above “Highest”"],
  // File errors are shared with the command line, and name its options.
  [
    /pass --(dates|decimal|encoding)\b( \w+ or --\w+ \w+)?/,
    (_, name) => `choose it under “${getFieldLabel(name)}”`,
  ],
  [/ Other column names go under aliases in the site file\./, ""],
  [/ Record MQTT with .*/, ""],
  [/^`jq .*/, "save it with one message on each line"],
];
// Quoted text is the user's own and stays unchanged.
const FIELD_NAME_OR_QUOTATION =
  /'[^']*'|“[^”]*”|"[^"]*"|(?<![\w/.-])[a-z]+(?:[A-Z][a-z]+)+(?![\w/-])/g;

export const getFieldLabel = (name) =>
  FIELD_LABELS[name] ?? words(name).replace(/ sec$/, " (seconds)");

/** Returns the label of a field `path` such as "schedules.0.endTime": "Schedule 1, Until". */
function describePath(path, getLabel) {
  const segments = path.split(".");
  return segments
    .map((name, index) => {
      if (/^\d+$/.test(name)) return "";
      const itemIndex = /^\d+$/.exec(segments[index + 1] ?? "");
      return itemIndex
        ? `${getLabel(name).replace(/s$/, "")} ${Number(itemIndex) + 1}`
        : getLabel(name);
    })
    .filter(Boolean)
    .join(", ");
}

/** Rewrites `message`. `findLabel(name)` may return the label that a form shows for a field. */
export function translateMessage(message, findLabel) {
  const getLabel = (name) => findLabel?.(name) ?? getFieldLabel(name);
  const translateClause = (clause) => {
    const [, path, detail] = /^(?:([a-z][\w.]*): )?(.*)$/s.exec(clause);
    const text = PHRASES.reduce((text, phrase) => text.replace(...phrase), detail).replace(
      FIELD_NAME_OR_QUOTATION,
      (match) => (/^\w/.test(match) ? `“${getLabel(match)}”` : match),
    );
    return path ? `${describePath(path, getLabel)}: ${text}` : text;
  };
  return message.split("; ").map(translateClause).join("; ");
}

/** Returns `error` as a sentence, with the labels of `form` if it is given. */
export function describeError(error, form) {
  const findLabel = (name) => form?.elements.namedItem(name)?.labels?.[0]?.textContent;
  const message = error.apiMessage ? translateMessage(error.apiMessage, findLabel) : error.message;
  return sentence(message).replace(/(?<![.?!])$/, ".");
}
