//! What of a description may be shown. A camera takes its password anywhere in its URL, and a URL that is malformed
//! cannot be told from a password, so these rules go by keys and words, and in doubt hide more.

use serde_json::Value;

use crate::base::redact::redact;

const HIDDEN: &str = "<hidden>";

/// Parts of the keys under which a secret may stand.
const SECRET_WORDS: [&str; 9] =
    ["url", "pass", "pwd", "token", "secret", "auth", "credential", "_key", "headers"];

/// Gives the keys of a table that hold secrets although their names do not say so.
pub type SecretKeys = fn(&Value) -> &'static [&'static str];

fn has_secret_word(text: &str) -> bool {
    let text = text.to_lowercase();
    SECRET_WORDS.iter().any(|word| text.contains(word))
}

/// Whether an error may quote this line of a pipeline file.
pub fn may_quote(line: &str) -> bool {
    !has_secret_word(line) && !line.contains(['@', '?']) && !line.contains(":/")
}

/// The value at `path` of a description, with its secrets taken out.
pub fn shown(path: &[String], value: &Value, secret_keys: SecretKeys) -> Value {
    match value {
        _ if path.first().is_some_and(|first| first == "source" || first == "sink")
            && path.iter().any(|key| has_secret_word(key)) =>
        {
            HIDDEN.into()
        }
        Value::String(text) => redact(text).into(),
        Value::Array(items) => items.iter().map(|item| shown(path, item, secret_keys)).collect(),
        Value::Object(table) => {
            let declared = secret_keys(value);
            let child = |(key, child): (&String, &Value)| {
                if has_secret_word(key) || declared.contains(&key.as_str()) {
                    return (key.clone(), HIDDEN.into());
                }
                (key.clone(), shown(&[path, std::slice::from_ref(key)].concat(), child, secret_keys))
            };
            table.iter().map(child).collect()
        }
        other => other.clone(),
    }
}
