//! Protobuf's standard JSON.

use prost::{Message, Name};
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};

pub fn descriptors() -> Option<&'static DescriptorPool> {
    static POOL: std::sync::LazyLock<Option<DescriptorPool>> =
        std::sync::LazyLock::new(|| DescriptorPool::decode(unmoor_proto::DESCRIPTORS).ok());
    POOL.as_ref()
}

pub fn json<M: Message + Name>(message: &M) -> anyhow::Result<serde_json::Value> {
    let descriptor = descriptors().and_then(|pool| pool.get_message_by_name(&M::full_name()));
    let descriptor = descriptor.ok_or_else(|| anyhow::anyhow!("{} has no descriptor", M::full_name()))?;
    dynamic_json(&DynamicMessage::decode(descriptor, message.encode_to_vec().as_slice())?)
}

/// As `grpcurl -emit-defaults` prints it.
pub fn dynamic_json(message: &DynamicMessage) -> anyhow::Result<serde_json::Value> {
    Ok(message
        .serialize_with_options(serde_json::value::Serializer, &SerializeOptions::new().skip_default_fields(false))?)
}
