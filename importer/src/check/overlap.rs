//! The globs that match exactly what two globs both match.

use std::collections::{BTreeSet, HashMap};

use preclear_model::image::Pattern;

/// The most globs that one overlap may take.
const MAX_GLOBS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    Character(char),
    /// `?`
    AnyCharacter,
    /// `*`, which stops at a slash.
    Star,
    /// `**`
    DoubleStar,
}

type Globs = BTreeSet<Vec<Token>>;

/// `None` if it takes too many patterns to say.
pub(super) fn of_repositories(a: &Pattern, b: &Pattern) -> Option<Vec<Pattern>> {
    if a.covers(b) {
        return Some(vec![b.clone()]);
    }
    if b.covers(a) {
        return Some(vec![a.clone()]);
    }
    let mut patterns: Vec<Pattern> = Vec::new();
    if !a.may_overlap(b) {
        return Some(patterns);
    }
    for a in spelt_out(a) {
        for b in spelt_out(b) {
            for text in of_globs(&a, &b)? {
                // A glob that is not in normal form matches no repository's normal name.
                let pattern = text.parse::<Pattern>().ok();
                patterns.extend(pattern.filter(|pattern| pattern.to_string() == text));
            }
        }
    }
    Some(patterns)
}

/// `docker.io/re**` also stands for `docker.io/library/re**`.
fn spelt_out(pattern: &Pattern) -> Vec<String> {
    let text = pattern.to_string();
    match text.strip_prefix(pattern.stem()) {
        Some(rest) if !rest.is_empty() && !rest.starts_with('*') => {
            vec![format!("{}library/{rest}", pattern.stem()), text]
        }
        _ => vec![text],
    }
}

/// `None` if it takes too many globs to say.
pub(super) fn of_globs(a: &str, b: &str) -> Option<Vec<String>> {
    let a = tokens(a);
    let b = tokens(b);
    // The overlap of each pair of endings, from the shortest to the longest.
    let mut known: HashMap<(usize, usize), Globs> = HashMap::new();
    known.insert((a.len(), b.len()), [Vec::new()].into());
    for i in (0..=a.len()).rev() {
        for j in (0..=b.len()).rev() {
            let mut globs = Globs::new();
            for (token, next) in steps(a.get(i).copied(), b.get(j).copied()) {
                let endings = known.get(&(i + next.0, j + next.1)).into_iter().flatten();
                globs.extend(endings.map(|ending| prepended(token, ending)));
            }
            if globs.len() > MAX_GLOBS {
                return None;
            }
            if !globs.is_empty() {
                known.insert((i, j), globs);
            }
        }
    }
    let whole = known.remove(&(0, 0)).unwrap_or_default();
    Some(whole.iter().map(|glob| text(glob)).collect())
}

/// What both globs can match next, and how many tokens of each that uses up.
fn steps(a: Option<Token>, b: Option<Token>) -> Vec<(Option<Token>, (usize, usize))> {
    let is_star = |token: Option<Token>| token >= Some(Token::Star);
    let fits = |star, token: Option<Token>| {
        token.is_some() && (star == Some(Token::DoubleStar) || token != Some(Token::Character('/')))
    };
    match (is_star(a), is_star(b)) {
        (true, true) => vec![(a.min(b), (1, 0)), (a.min(b), (0, 1))],
        (true, false) if fits(a, b) => vec![(None, (1, 0)), (b, (0, 1))],
        (true, false) => vec![(None, (1, 0))],
        (false, true) if fits(b, a) => vec![(None, (0, 1)), (a, (1, 0))],
        (false, true) => vec![(None, (0, 1))],
        (false, false) => match a.min(b) {
            Some(token) if a == b || a.max(b) == Some(Token::AnyCharacter) => {
                vec![(Some(token), (1, 1))]
            }
            _ => Vec::new(),
        },
    }
}

fn prepended(token: Option<Token>, ending: &[Token]) -> Vec<Token> {
    match (token, ending) {
        (Some(star), [next, rest @ ..]) if star.min(*next) >= Token::Star => {
            [&[star.max(*next)], rest].concat()
        }
        _ => token.into_iter().chain(ending.iter().copied()).collect(),
    }
}

fn tokens(glob: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    for character in glob.chars() {
        match (character, tokens.last_mut()) {
            ('*', Some(last @ (Token::Star | Token::DoubleStar))) => *last = Token::DoubleStar,
            ('*', _) => tokens.push(Token::Star),
            ('?', _) => tokens.push(Token::AnyCharacter),
            _ => tokens.push(Token::Character(character)),
        }
    }
    tokens
}

fn text(glob: &[Token]) -> String {
    let mut text = String::new();
    for token in glob {
        match token {
            Token::Character(character) => text.push(*character),
            Token::AnyCharacter => text.push('?'),
            Token::Star => text.push('*'),
            Token::DoubleStar => text.push_str("**"),
        }
    }
    text
}
