//! Object stores that the host application registers.

use std::sync::Arc;

use object_store::azure::MicrosoftAzureBuilder;
use object_store::memory::InMemory;
use object_store::{ObjectStoreExt, PutPayload, RetryConfig};
use url::Url;

use crate::support::{assert_contains, session, try_query};

#[tokio::test]
async fn listing_over_the_file_limit_is_refused_despite_a_directory_marker() {
    let (ctx, store) = (session(), Arc::new(InMemory::new()));
    store.put(&"lake/t".into(), PutPayload::new()).await.unwrap();
    let content = PutPayload::from_static(b"n\n1\n");
    for index in 0..=1_000_000 {
        store.put(&format!("lake/t/{index}.csv").into(), content.clone()).await.unwrap();
    }
    ctx.register_object_store(&Url::parse("memory://bucket").unwrap(), store);
    let error = try_query(&ctx, "SELECT count(*) FROM 'memory://bucket/lake'").await.unwrap_err();
    assert_contains(&lakediff::error_message(&error), "memory://bucket/lake: holds more than 1000000 files");
}

/// The host of the URLs is not Azure's, so that no client can be built for them from the environment.
#[tokio::test]
async fn registered_azure_store_serves_only_its_own_container() {
    let closed_address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let store = MicrosoftAzureBuilder::new()
        .with_account("acme")
        .with_container_name("prod")
        .with_access_key("a2V5")
        .with_endpoint(format!("http://{closed_address}"))
        .with_allow_http(true)
        .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
    let ctx = session();
    ctx.register_object_store(&Url::parse("abfss://prod@acme.localhost").unwrap(), Arc::new(store.build().unwrap()));
    for (container, is_store_used) in [("prod", true), ("dev", false)] {
        let error =
            try_query(&ctx, &format!("SELECT * FROM 'abfss://{container}@acme.localhost/t'")).await.unwrap_err();
        let message = lakediff::error_message(&error);
        assert_eq!(message.contains(&format!("{closed_address}/prod")), is_store_used, "{message}");
    }
}
