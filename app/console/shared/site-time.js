// Wall-clock times in the site's time zone, which may differ from the browser's.

/** Returns `date` in `timeZone` as "YYYY-MM-DDThh:mm". The Swedish locale has ISO 8601's order. */
export const formatSiteTime = (date, timeZone) =>
  date.toLocaleString("sv-SE", { timeZone }).replace(" ", "T").slice(0, 16);
