//! The names in a query. They go by the job's rule, so the session knows each in lower case unless two would collide.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, BinaryOperator, SelectItem, Statement, visit_expressions_mut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::table::{FILE, PROBLEM, ROW};
use crate::error::{Error, Result};
use crate::job::grammar;
use crate::model::folded;
use crate::normalise::sql;

/// What the session calls `name`, which is one of `all`.
pub fn in_sql<'a>(name: &str, all: impl Iterator<Item = &'a str>) -> String {
    if all.filter(|other| folded(other) == folded(name)).count() > 1 { name.to_owned() } else { folded(name) }
}

pub struct Names(Vec<Token>);

impl Names {
    pub fn of(query: &str) -> Result<Self> {
        let tokens = grammar::tokens(query).map_err(Error::job)?;
        Ok(Self(tokens.into_iter().filter(|token| !matches!(token, Token::Whitespace(_))).collect()))
    }

    /// `word` is in lower case.
    pub fn has(&self, word: &str) -> bool {
        self.words().any(|own| folded(own) == word)
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|token| if let Token::Word(word) = token { Some(word.value.as_str()) } else { None })
    }

    /// Every word that may name a field; none if the query can use fields without naming them.
    pub fn mentioned(&self) -> Option<Vec<String>> {
        let is_keyword = |token: &Token, keywords: &[Keyword]| matches!(token, Token::Word(word) if keywords.contains(&word.keyword));
        let is_wildcard = |pair: &[Token]| {
            pair[1] == Token::Mul
                && (matches!(pair[0], Token::Period | Token::Comma | Token::RParen)
                    || is_keyword(&pair[0], &[Keyword::SELECT, Keyword::DISTINCT, Keyword::ALL]))
        };
        let selects = self.0.first().is_some_and(|first| !is_keyword(first, &[Keyword::FROM]));
        let names_all = selects
            && !self.0.windows(2).any(is_wildcard)
            && !self.0.iter().any(|token| is_keyword(token, &[Keyword::NATURAL]));
        names_all.then(|| self.words().map(str::to_owned).collect())
    }

    /// `known` are the names that the session has for tables and fields.
    pub fn statement(&self, known: &[&str]) -> Result<Statement> {
        let mut tokens = self.0.clone();
        for token in &mut tokens {
            if let Token::Word(word) = token {
                if known.contains(&word.value.as_str()) && word.value != folded(&word.value) {
                    word.quote_style = Some('"');
                } else if known.contains(&folded(&word.value).as_str()) {
                    word.value = folded(&word.value);
                }
            }
        }
        let mut statement =
            grammar::statements(tokens).map_err(Error::job)?.pop().ok_or_else(|| Error::job("the query is empty"))?;
        sql::replace_operators(&mut statement).break_value().map_or(Ok(()), |error| Err(Error::job(error)))?;
        _ = visit_expressions_mut(&mut statement, |node| {
            divide_averages(node);
            ControlFlow::<()>::Continue(())
        });
        _ = ast::VisitMut::visit(&mut statement, &mut AfterWildcard);
        super::joins::mark_using_joins(&mut statement);
        super::later_rows::mark(&mut statement)?;
        Ok(statement)
    }
}

/// A query that names a column about rows has it in `*` too, where `SELECT *, _row` would give it twice.
struct AfterWildcard;

impl ast::VisitorMut for AfterWildcard {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
        if select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_))) {
            select.projection.retain(|item| match item {
                SelectItem::UnnamedExpr(ast::Expr::Identifier(name)) => ![FILE, ROW, PROBLEM].contains(&&*name.value),
                _ => true,
            });
        }
        ControlFlow::Continue(())
    }
}

/// DataFusion's average is a float, or a decimal that is cut short. A sum over a count follows our rules.
fn divide_averages(node: &mut ast::Expr) {
    if let ast::Expr::Function(call) = node
        && ["avg", "mean"].contains(&folded(&call.name.to_string()).as_str())
    {
        let [left, right] = ["sum", "count"].map(|name| {
            Box::new(ast::Expr::Function(ast::Function { name: ast::Ident::new(name).into(), ..call.clone() }))
        });
        *node = ast::Expr::Nested(Box::new(ast::Expr::BinaryOp { left, op: BinaryOperator::Divide, right }));
    }
}
