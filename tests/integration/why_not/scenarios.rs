//! The eleven scenarios of Mayer's thesis, on data of our own.

use crate::support::Scratch;

const TABLES: &str = "
CREATE TABLE registers AS SELECT [{name: 'Ada', address_id: 1, house: 7}, {name: 'Bo', address_id: 2, house: 8},
    {name: 'Cy', address_id: 1, house: 7}, {name: 'Di', address_id: 3, house: 9}] AS people;
CREATE TABLE maps AS SELECT [{id: 1, town: 'Ely'}, {id: 2, town: 'Ely'}, {id: 3, town: 'Rye'}] AS addresses;
CREATE TABLE papers AS SELECT * FROM (VALUES (1, 'Joins', 2004, 12, ['Ada', 'Bo']), (2, 'Sorts', 1998, 30, ['Cy']),
    (3, 'Scans', 2011, 8, ['Cy', 'Di'])) AS t (id, title, year, pages, authors);
CREATE TABLE shops AS SELECT * FROM (VALUES ({id: 1, owner: 20, name: 'Beans'}), ({id: 2, owner: 10, name: 'Leaves'})) AS t (shop);
CREATE TABLE owners AS SELECT * FROM (VALUES ({id: 10, city: 5}), ({id: 20, city: 6})) AS t (owner);
CREATE TABLE cities AS SELECT * FROM (VALUES ({id: 5, name: 'Ely'}), ({id: 6, name: 'Rye'})) AS t (city);
CREATE TABLE users AS SELECT * FROM (VALUES (1, 'Ada'), (2, 'Bo')) AS t (id, name);
CREATE TABLE revenues AS SELECT * FROM (VALUES (1, 10), (1, 20), (2, 30)) AS t (user_id, amount)";

#[tokio::test]
async fn all_have_the_right_answer() {
    let residents = |key| {
        format!(
            "SELECT a['town'] AS town, array_agg(named_struct('name', p['name'])) AS people \
             FROM (SELECT unnest(people) AS p FROM registers) \
             JOIN (SELECT a FROM (SELECT unnest(addresses) AS a FROM maps) WHERE a['town'] = 'Ely') ON p['{key}'] = a['id'] GROUP BY 1"
        )
    };
    let coauthors = |op| {
        format!(
            "WITH wrote AS (SELECT id, unnest(authors) AS author FROM papers) SELECT a.author, array_agg(b.author) AS others \
             FROM wrote a JOIN wrote b ON a.id = b.id WHERE a.author {op} b.author GROUP BY a.author"
        )
    };
    let filters = |op| {
        format!(
            "SELECT title FROM (SELECT * FROM (SELECT * FROM papers WHERE pages > 10) WHERE year {op} 2000) WHERE title LIKE 'J%'"
        )
    };
    let joins = |key| {
        format!(
            "SELECT shop['name'] AS shop, city['name'] AS city FROM shops JOIN owners ON shop['{key}'] = owner['id'] JOIN cities ON owner['city'] = city['id']"
        )
    };
    let revenues = "SELECT name, array_agg(amount) AS amounts FROM users JOIN revenues ON id = user_id GROUP BY name";
    let two = r#"town["Ely"] AND people//name["Ada"] AND people//name["Bo"]"#;
    let cases: [(&str, &str, &[&str]); 11] = [
        (&residents("house"), two, &["Blocking Inner Join"]),
        (&residents("address_id"), two, &["WrongCount Inner Join: it gives 3"]),
        (&coauthors("<>"), r#"author["Ada"] AND others//["Bo"]"#, &[]),
        (&coauthors("="), r#"author["Ada"] AND others//["Bo"]"#, &["Blocking Filter: a.author = b.author"]),
        (&coauthors("<>"), r#"author["Ada"] AND others//["Zed"]"#, &["Blocking TableScan"]),
        (&filters(">"), r#"title["Joins"]"#, &[]),
        (&filters("<"), r#"title["Joins"]"#, &["Blocking Filter: papers.year < 2000"]),
        (&joins("owner"), r#"shop["Beans"] AND city["Rye"]"#, &[]),
        (&joins("id"), r#"shop["Beans"] AND city["Rye"]"#, &["Blocking Inner Join: shops.shop"]),
        (revenues, r#"name["Ada"] AND amounts//[10] AND amounts//[20]"#, &[]),
        (revenues, r#"name["Ada"] AND amounts//[30] AND amounts[*]"#, &["Blocking Inner Join"]),
    ];
    Scratch::with_tables(TABLES).await.expect_blame(&cases).await;
}
