"""What dpnp says of an array's memory, in the fields of an `alloc` event."""


def describe(array):
    memory = array.get_array().usm_data
    address = memory.__sycl_usm_array_interface__["data"][0]
    return {
        "address": hex(address),
        "bytes": memory.nbytes,
        "memory_kind": array.usm_type,
    }
