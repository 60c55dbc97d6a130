// Parses numbers as people type them: "22,5", "1 200", "1.200,5", "−18".

const LOCALE_USES_DECIMAL_COMMA = (0.5).toLocaleString().includes(",");
const PLAIN = /^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i;
const GROUPED =
  /^[+-]?[1-9]\d{0,2}(?<separator>[.,\s'’])\d{3}(\k<separator>\d{3})*((?!\k<separator>)[.,]\d*)?$/;

/** Returns the number in `text`, or null if it is blank. Throws if it is invalid or ambiguous. */
export function parseNumber(text) {
  const typed = text.normalize("NFKC").trim().replace(/^[−–]/, "-");
  if (!typed) return null;
  const separator = GROUPED.exec(typed)?.groups.separator;
  const grouped = separator && Number(typed.replaceAll(separator, "").replace(",", "."));
  const plain = PLAIN.test(typed) ? Number(typed.replace(",", ".")) : undefined;
  if (grouped && plain && (separator === "," || LOCALE_USES_DECIMAL_COMMA)) {
    const decimal = typed.replace(/[.,]?0+$/, "");
    const example = decimal === typed ? `${typed}0` : decimal;
    throw new Error(`“${typed}” can be read in two ways: type ${grouped} or ${example}`);
  }
  const value = plain ?? grouped;
  if (!Number.isFinite(value)) throw new Error(`“${typed}” is not a number`);
  return value;
}

/** Returns `value` as text that `parseNumber` reads back in every locale. */
export const formatEditableNumber = (value) =>
  `${value ?? ""}`.replace(/^-?[1-9]\d{0,2}\.\d{3}$/, (text) =>
    LOCALE_USES_DECIMAL_COMMA ? `${text}0` : text,
  );

/** Like `parseNumber`, but also throws if the number violates `min`, `max` or `integer`. */
export function parseBoundedNumber(text, { min, max, integer }) {
  const value = parseNumber(text);
  if (value === null) return null;
  if (integer && !Number.isSafeInteger(value)) throw new Error("type a whole number");
  if (value < (min ?? -Infinity)) throw new Error(`the lowest allowed value is ${min}`);
  if (value > (max ?? Infinity)) throw new Error(`the highest allowed value is ${max}`);
  return value;
}
