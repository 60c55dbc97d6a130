// Query strings of API paths and of the console's own URLs.

/** Encodes `parameters`. An array repeats its key; empty values are omitted. */
export const buildQuery = (parameters) =>
  new URLSearchParams(
    Object.entries(parameters).flatMap(([key, values]) =>
      [values].flat().flatMap((value) => ((value ?? "") === "" ? [] : [[key, value]])),
    ),
  ).toString();

export const formatIsoTime = (timestamp) => new Date(timestamp * 1000).toISOString();
