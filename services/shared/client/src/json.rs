//! Converts the API's messages to JSON, with Protobuf's standard JSON mapping.

use prost::{Message, Name};
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};

/// Returns the descriptors of Unmoor's API, or `None` if the built-in copy cannot be decoded.
pub fn descriptors() -> Option<&'static DescriptorPool> {
    static POOL: std::sync::LazyLock<Option<DescriptorPool>> =
        std::sync::LazyLock::new(|| DescriptorPool::decode(unmoor_proto::DESCRIPTORS).ok());
    POOL.as_ref()
}

/// Converts a message of Unmoor's API to JSON, including the fields that have their default value.
pub fn json<M: Message + Name>(message: &M) -> anyhow::Result<serde_json::Value> {
    let descriptor = descriptors().and_then(|pool| pool.get_message_by_name(&M::full_name()));
    let descriptor = descriptor.ok_or_else(|| anyhow::anyhow!("{} has no descriptor", M::full_name()))?;
    dynamic_json(&DynamicMessage::decode(descriptor, message.encode_to_vec().as_slice())?)
}

/// Converts a message whose type is known only at run time. The result is what `grpcurl -emit-defaults` prints.
pub fn dynamic_json(message: &DynamicMessage) -> anyhow::Result<serde_json::Value> {
    Ok(message
        .serialize_with_options(serde_json::value::Serializer, &SerializeOptions::new().skip_default_fields(false))?)
}
