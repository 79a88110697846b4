// Calls the gRPC API through `unmoor ui`. A request is JSON, and each reply is one line of JSON.

/** Yields each batch of replies that has arrived. */
export async function* stream(method, request, signal) {
  const options = {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(request),
    signal,
  };
  const response = await fetch(`/api/${method}`, options).catch(() => {
    throw new Error("`unmoor ui` does not answer. Is it still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    const replies = lines.map((line) => JSON.parse(line));
    const failure = replies.at(-1)?.error && replies.pop().error;
    yield replies;
    if (failure) throw Object.assign(new Error(failure.message), failure);
  }
}

export async function all(method, request) {
  const replies = [];
  for await (const batch of stream(method, request)) replies.push(...batch);
  return replies;
}

export async function call(method, request) {
  return (await all(method, request))[0];
}

/** Reads every page of a list, and returns all of its items. */
export async function list(method, field, request = {}) {
  const items = [];
  let pageToken = "";
  do {
    const page = await call(method, { ...request, pageToken });
    items.push(...page[field]);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return items;
}
