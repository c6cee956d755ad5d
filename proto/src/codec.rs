//! Protobuf for tonic, through plain slices.
//!
//! prost reads and writes a byte at a time. On tonic's own buffers each byte costs a function call, which takes much of
//! the time of a long stream.

use prost::Message;
use prost::bytes::{Buf, BufMut};
use std::marker::PhantomData;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

#[derive(Default)]
pub struct SliceCodec<Sent, Received>(PhantomData<(Sent, Received)>);

impl<Sent: Message + Default + 'static, Received: Message + Default + 'static> Codec for SliceCodec<Sent, Received> {
    type Encode = Sent;
    type Decode = Received;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Sent: Message, Received> Encoder for SliceCodec<Sent, Received> {
    type Item = Sent;
    type Error = Status;

    fn encode(&mut self, message: Sent, out: &mut EncodeBuf) -> Result<(), Status> {
        out.put_slice(&message.encode_to_vec());
        Ok(())
    }
}

impl<Sent, Received: Message + Default> Decoder for SliceCodec<Sent, Received> {
    type Item = Received;
    type Error = Status;

    fn decode(&mut self, encoded: &mut DecodeBuf) -> Result<Option<Received>, Status> {
        let encoded = encoded.copy_to_bytes(encoded.remaining());
        Received::decode(&encoded[..]).map(Some).map_err(|error| Status::internal(error.to_string()))
    }
}
