// Live previews: a draft is posted to the API shortly after each edit.
import { useEffect, useState } from "preact/hooks";
import { call } from "./api.js";

const DEBOUNCE_MS = 250;

/** Returns `{data, error, isPending}` for `body`. While it is pending, the last result stays. */
export function usePreview(path, body) {
  const request = body && JSON.stringify(body);
  const [result, setResult] = useState({});
  useEffect(() => {
    if (!request) return;
    let isCurrent = true;
    const storeResult = (fields) => isCurrent && setResult({ request, ...fields });
    const sendDraft = () =>
      call("POST", path, body).then(
        (data) => storeResult({ data }),
        (error) => storeResult({ error }),
      );
    const timer = setTimeout(sendDraft, DEBOUNCE_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [path, request]);
  return request ? { ...result, isPending: result.request !== request } : {};
}
