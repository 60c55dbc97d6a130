// Export of the sheet of rooms and sensors, and its import after a dry run.
import { useState } from "preact/hooks";
import { call, change, useLoad } from "../shared/api.js";
import { downloadFile } from "../shared/download.js";
import { translateMessage } from "../shared/errors.js";
import { count, sentence, words } from "../shared/format.js";
import { Action, Field, Form } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Section, Table, usePages } from "../shared/parts.js";
import { buildQuery } from "../shared/query.js";
import { SelectField } from "./fields.js";

const ROWS_PER_PAGE = 25;
const ENCODING_CHOICES = [
  ["utf-8-sig", "UTF-8"],
  ["utf-16", "UTF-16"],
  ["cp1252", "Western European (Windows)"],
  ["cp949", "Korean (Windows)"],
];
const ACTION_LABELS = { add: "Add", change: "Change", delete: "Delete" };

/** Resolves to the result of the import, or to `{errors}` if rows of the sheet are invalid. */
async function uploadSheet({ file, encoding }, dryRun) {
  const body = new FormData();
  body.set("file", file);
  const path = `site/sheet/upload?${buildQuery({ encoding, dryRun })}`;
  return (dryRun ? call : change)("POST", path, body).catch((error) => {
    if (error.code !== "SHEET_INVALID") throw error;
    return { errors: error.errors };
  });
}

function PagedTable({ columns, rows }) {
  const [shownRows, pager] = usePages(rows, ROWS_PER_PAGE);
  const renderRow = (cells) => html`<tr>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`;
  return html`<${Table} columns=${columns}>${shownRows.map(renderRow)}<//>${pager}`;
}

const IssueTable = ({ heading, issues }) => html`<${PagedTable}
  columns=${["Row", "Column", heading]}
  rows=${issues.map(({ row, column, message }) => [row || "", column, sentence(translateMessage(message))])}
/>`;

/** Rewrites the API's `detail`, such as `room_id null -> 12; tags [] -> ["a"]`. */
const describeChange = (detail) =>
  detail
    .replace(/(^|; )(\w+) /g, (_, separator, field) => `${separator}${words(field)}: `)
    .replace(/(?<=: |-> )(null|\[\]|\{\})(?=$|;| ->)/g, "none")
    .replaceAll(" -> ", " → ");

function ImportResult({ result: { errors, applied, columns, changes, warnings }, applyImport }) {
  const rooms = useLoad("site/rooms").data ?? [];
  if (errors) {
    return html`
      <p class="notice bad" role="alert">Nothing was imported. Correct the sheet, then choose it again.</p>
      <${IssueTable} heading="Error" issues=${errors} />
    `;
  }
  const roomNames = new Map(rooms.map((room) => [room.roomId, room.name]));
  const changeRows = changes.map(({ action, kind, key, detail }) => [
    ACTION_LABELS[action],
    (kind === "room" && roomNames.get(key)) || `${words(kind)} ${key}`,
    describeChange(detail),
  ]);
  const changeCount = count(changes.length, "change");
  const summary = applied
    ? `Imported, with ${changeCount}.`
    : `The import would make ${changeCount}. Nothing is saved yet.`;
  return html`
    <div class="notice row ${applied ? "good" : "info"}">
      <p role="status">${summary}</p>
      ${!applied && changes.length > 0 && html`<${Action} class="primary" run=${applyImport}>Import<//>`}
    </div>
    <p class="muted">
      Columns: ${columns.map(({ heading, role }) => `“${heading}” ${role ? `as ${role}` : "is not read"}`).join(", ")}.
    </p>
    ${warnings.length > 0 && html`<${IssueTable} heading="Warning" issues=${warnings} />`}
    ${changes.length > 0 && html`<${PagedTable} columns=${["Action", "What", "Details"]} rows=${changeRows} />`}
  `;
}

export function Sheet() {
  const [{ upload, result }, setState] = useState({});
  async function checkSheet({ file, encoding }) {
    setState({});
    const content = await file.arrayBuffer().catch(() => {
      throw new Error("the file has changed or moved; choose it again");
    });
    // A copy, so that the import applies the bytes that were checked.
    const upload = { file: new File([content], file.name), encoding };
    setState({ upload, result: await uploadSheet(upload, true) });
  }
  const applyImport = async () => setState({ upload, result: await uploadSheet(upload, false) });
  const exportButtons = html`
    <${Action} run=${() => downloadFile("site/sheet?format=xlsx")}>Export for Excel<//>
    <${Action} run=${() => downloadFile("site/sheet?format=csv")}>Export as CSV<//>
  `;
  return html`<${Section} title="Sheet of rooms and sensors" actions=${exportButtons}>
    <p class="muted">
      Export the sheet, fill in rooms, names, tags and parameters, and import it. Your own sheet works too, with
      headings such as Room, Sensor id, Sensor name and Room tags. An empty cell clears a setting; nothing is deleted.
    </p>
    <${Form} class="card row fields" action="Check the sheet" submit=${checkSheet} onChange=${() => setState({})}>
      <${Field} label="Excel or CSV file"><input type="file" name="file" required /><//>
      <${SelectField} label="Encoding" name="encoding" choices=${ENCODING_CHOICES} />
    <//>
    ${result && html`<${ImportResult} result=${result} applyImport=${applyImport} />`}
  <//>`;
}
