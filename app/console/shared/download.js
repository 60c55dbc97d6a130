// File downloads. A plain link would not send the identity headers or the API token.
import { sendRequest } from "./api.js";

const DOWNLOAD_TIMEOUT_MS = 1_800_000;
const OBJECT_URL_LIFETIME_MS = 60_000;

/** Saves the response of the API's `path` as `fileName`, by default the name that the API gives. */
export async function downloadFile(path, fileName) {
  const response = await sendRequest("GET", path, { timeoutMs: DOWNLOAD_TIMEOUT_MS });
  const content = await response.blob().catch(() => {
    throw new Error("the download was interrupted, so no file was saved");
  });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(content);
  link.download =
    fileName ?? response.headers.get("Content-Disposition")?.match(/filename="(.*)"/)?.[1] ?? "";
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), OBJECT_URL_LIFETIME_MS);
}
