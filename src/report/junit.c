#include "report/junit.h"

#include "base/quote.h"

static void append_case(Text *xml, const Verdict *verdict) {
  text_append(xml, "    <testcase classname=\"mlxrun\" name=\"");
  quote_xml(xml, verdict->path);
  text_printf(xml, "\" time=\"%.3f\"", verdict->milliseconds / 1e3);
  if (verdict->status == STATUS_OK) {
    text_append(xml, "/>\n");
    return;
  }
  const char *element = verdict->status == STATUS_MISMATCH ? "failure" : "error";
  text_printf(xml, ">\n      <%s type=\"status %d\" message=\"", element, (int)verdict->status);
  quote_xml(xml, verdict->message);
  // Some readers show the attribute, and others, such as GitLab, the text.
  text_append(xml, "\">");
  quote_xml(xml, verdict->message);
  text_printf(xml, "</%s>\n    </testcase>\n", element);
}

const char *junit_xml(Context *cx, const Verdicts *verdicts) {
  int failures = 0, errors = 0;
  double milliseconds = 0;
  FOR_EACH (verdict, verdicts) {
    failures += verdict->status == STATUS_MISMATCH;
    errors += verdict->status > STATUS_MISMATCH;
    milliseconds += verdict->milliseconds;
  }
  Text xml = {.cx = cx};
  text_printf(&xml,
              "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
              "  <testsuite name=\"mlxrun\" tests=\"%zu\" failures=\"%d\" errors=\"%d\" time=\"%.3f\">\n",
              verdicts->count, failures, errors, milliseconds / 1e3);
  FOR_EACH (verdict, verdicts) append_case(&xml, verdict);
  text_append(&xml, "  </testsuite>\n</testsuites>\n");
  return text_string(&xml);
}
