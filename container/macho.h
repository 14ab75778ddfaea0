/* Where things lie in Apple's container, a 64-bit Mach-O file with a magic number of its own.
 * For the container's reader and writer only. Offsets count from the start of each structure.
 * What differs between chips is in each one's struct container_form.
 *
 * The values were read from files of Apple's compilers 4.2.1, 5.4.1, 7.6.4 and 9.509.0 (tinygrad,
 * allbilly/ane), and from joshuaswarren/mil-hwx-compiler's records. */
#ifndef CONTAINER_MACHO_H
#define CONTAINER_MACHO_H

#include "container/container.h"
#include "hw/container_form.h"

#define MACHO_MAGIC UINT32_C(0xbeefface)
#define NOTE_OWNER "anecc"
#define OUR_BANNER "ANEC v1\nanecc v" /* and then our version */
#define WEIGHTS_SEGMENT "__KERN_0"
#define OUTPUT_SUFFIX "@output"

enum {
    MACHO_CPU_TYPE = 0x80,
    MACHO_NAME_BYTES = 16,

    HEADER_CPU_TYPE = 0x04,
    HEADER_CPU_SUBTYPE = 0x08,
    HEADER_FILE_TYPE = 0x0c,
    HEADER_COMMAND_COUNT = 0x10,
    HEADER_COMMAND_BYTES = 0x14,
    HEADER_FLAGS = 0x18,
    HEADER_BYTES = 0x20,

    COMMAND_SYMBOLS = 0x02,
    COMMAND_DESCRIPTOR = 0x04,
    COMMAND_PORT32 = 0x06, /* up to macOS 12 */
    COMMAND_BANNER = 0x08,
    COMMAND_SEGMENT = 0x19,
    COMMAND_NOTE = 0x31,
    COMMAND_PORT64 = 0x40,
    COMMAND_SIZE = 0x04,
    COMMAND_BYTES = 0x08,

    SEGMENT_NAME = 0x08,
    SEGMENT_ADDRESS = 0x18,
    SEGMENT_SIZE = 0x20,
    SEGMENT_FILE_OFFSET = 0x28,
    SEGMENT_FILE_SIZE = 0x30,
    SEGMENT_MAX_PROTECTION = 0x38,
    SEGMENT_PROTECTION = 0x3c, /* of a tensor: its enum role */
    SEGMENT_SECTION_COUNT = 0x40,
    SEGMENT_FLAGS = 0x44,
    SEGMENT_BYTES = 0x48,

    SECTION_SEGMENT_NAME = 0x10,
    SECTION_ADDRESS = 0x20,
    SECTION_SIZE = 0x28,
    SECTION_FILE_OFFSET = 0x30,
    SECTION_ALIGNMENT = 0x34,
    SECTION_RELOCATION_OFFSET = 0x38,
    SECTION_RELOCATION_COUNT = 0x3c,
    SECTION_FLAGS = 0x40,
    SECTION_BYTES = 0x50,

    PORT_NAME = 0x08,
    PORT_ADDRESS = 0x10,
    PORT32_BYTES = 0x14,
    PORT64_BYTES = 0x18,

    DESCRIPTOR_FLAVOR = 0x08,
    DESCRIPTOR_WORDS = 0x0c,
    DESCRIPTOR_STATE = 0x10,
    FLAVOR_TENSOR = 3,

    PROGRAM_FIRST_TASK = 0x810,
    PROPERTY_TAG = 0x08, /* from the count of properties */
    PROPERTY_LENGTH = 0x0c,
    PROPERTY_VALUE = 0x10,
    PROPERTY_BYTES = 0x10,
    PROPERTY_UNKNOWN = 7,
    PROPERTY_LONGEST_TIME = 9,

    TENSOR_UNKNOWN_3 = 0x10, /* 3 in every file */
    TENSOR_ROLE = 0x14,
    TENSOR_PROCEDURE = 0x18,
    TENSOR_NAME = 0x20,
    TENSOR_TYPE = 0x24,
    TENSOR_SHAPE = 0x28,
    TENSOR_DEPTH = 0x38,
    TENSOR_STRIDES = 0x50,
    TENSOR_SIZE = 0x70, /* of one item of a batch */
    TENSOR_INTERLEAVE = 0x78,
    TENSOR_PORT = 0x7c,
    TENSOR_END = 0x80,
    TENSOR_LEAST_BYTES = 0x88, /* macOS 11 */
    TENSOR_BYTES = 0xd38,

    NOTE_OFFSET = 0x18,
    NOTE_SIZE = 0x20,
    NOTE_BYTES = 0x28,

    SYMBOL_BYTES = 16,
    RELOCATION_BYTES = 8,
};

#endif
