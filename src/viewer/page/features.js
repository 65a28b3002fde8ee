// What features add to the page. Their scripts follow the viewer's own, all but main.js, and each may push an object
// with any of these lists:
//   views: as in main.js
//   callLinks, functionLinks: functions from a chosen call, or a name, to a link or to false
//   alarms, warnings, findings: functions that return a finding, for the summary to list in that order
//   facts: a title and a value, for the summary
const features = [];

// An item that is false stands for none.
function fromFeatures(list) {
  return features.flatMap((feature) => feature[list] ?? []).filter(Boolean);
}
