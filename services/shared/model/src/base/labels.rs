//! Label selectors, as kubectl's `-l` takes them.

use std::collections::BTreeMap;

use kube::core::{Expression, Selector, SelectorExt};

use crate::{Problem, Reason};

/// A parsed label selector.
pub struct LabelSelector(Selector);

impl LabelSelector {
    /// Parses a selector such as `env=prod,tier in (a,b),!old`. The empty selector matches everything.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let mut is_in_set = false;
        let terms = text.split(|c| {
            is_in_set = (is_in_set || c == '(') && c != ')';
            c == ',' && !is_in_set
        });
        let terms = terms.filter(|_| !text.trim().is_empty()).map(|it| term(it.trim())).collect::<Option<Selector>>();
        let invalid = || {
            Reason::InvalidRequest
                .because(format!("{text:?} is not a label selector such as env=prod,tier in (a,b),!old"))
        };
        terms.map(Self).ok_or_else(invalid)
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.matches(labels)
    }
}

fn term(text: &str) -> Option<Expression> {
    let value = |it: &str| {
        Some(it.trim().to_owned()).filter(|it| it.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)))
    };
    let key = |it: &str| value(it).filter(|it| !it.is_empty());
    if let Some((head, set)) = text.split_once('(') {
        let values = set.strip_suffix(')')?.split(',').map(value).collect::<Option<_>>()?;
        return match head.trim_end().rsplit_once(' ')? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    Some(match (text.split_once("!="), text.split_once("==").or(text.split_once('=')), text.strip_prefix('!')) {
        (Some((name, it)), ..) => Expression::NotEqual(key(name)?, value(it)?),
        (_, Some((name, it)), _) => Expression::Equal(key(name)?, value(it)?),
        (_, _, Some(name)) => Expression::DoesNotExist(key(name)?),
        _ => Expression::Exists(key(text)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_mean_what_they_do_in_kubectl() {
        let labels = [("env", "prod"), ("example.com/tier", "web")]
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into();
        let matches = |text| LabelSelector::parse(text).map(|it| it.matches(&labels)).ok();
        for text in
            ["", "env", "env=prod", "env == prod, !old", "old!=x", "env in (dev, prod),example.com/tier notin (db)"]
        {
            assert_eq!(matches(text), Some(true), "{text}");
        }
        for text in ["old", "!env", "env=", "env!=prod", "env=prod,old", "env notin (dev,prod)"] {
            assert_eq!(matches(text), Some(false), "{text}");
        }
        for text in ["=prod", "env=a=b", "env in (a", "env among (a)", "env,", "a b"] {
            assert_eq!(matches(text), None, "{text}");
        }
    }
}
