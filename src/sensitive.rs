//! Recognises text that identifies a person, a machine or a secret by its form.

use uuid::Uuid;

/// A word of letters and digits with this many characters is a token or a hash.
const MIN_TOKEN_LENGTH: usize = 16;
/// A token switches between letters and digits at least this often, unlike `population2020`.
const MIN_TOKEN_TRANSITIONS: usize = 4;
/// A text with no letters and this many digits is a phone number, an address, a date or an id.
const MIN_NUMBER_DIGITS: usize = 5;

/// Whether `text` has the form of an e-mail address, a URL, a UUID, a token or a long number.
pub(crate) fn is_identifier(text: &str) -> bool {
    let is_email = text.split_once('@').is_some_and(|(user, host)| !user.trim().is_empty() && is_host_name(host));
    let is_long_number =
        !text.contains(char::is_alphabetic) && text.bytes().filter(u8::is_ascii_digit).count() >= MIN_NUMBER_DIGITS;
    is_email
        || is_long_number
        || text.contains("://")
        || Uuid::try_parse(text).is_ok()
        || text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_token)
}

/// Whether `text` is two to four capitalised words, such as `Ada Lovelace`.
pub(crate) fn is_proper_name(text: &str) -> bool {
    let words = || text.split([' ', ',']).filter(|word| !word.is_empty());
    (2..=4).contains(&words().count())
        && [words().next(), words().next_back()].into_iter().flatten().all(|word| word.starts_with(char::is_uppercase))
}

fn is_host_name(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text.split_once('.').is_some_and(|(_, domain)| domain.contains(char::is_alphabetic))
}

fn is_token(word: &str) -> bool {
    let transitions = word.as_bytes().array_windows().filter(|[a, b]| a.is_ascii_digit() != b.is_ascii_digit());
    word.len() >= MIN_TOKEN_LENGTH && transitions.count() >= MIN_TOKEN_TRANSITIONS
}
