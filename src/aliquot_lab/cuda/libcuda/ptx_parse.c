/* Reads the small part of PTX that the probe uses: kernels that branch only backwards. All else is refused. */
#define _GNU_SOURCE
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sim.h"

/* Operands, one letter each: p predicate, w 32 bits, d 64 bits, W and D the same or a constant,
 * m an address in brackets, l an earlier label, and 4 or 8 a parameter of that many bytes, in brackets. */
static const struct form {
    const char *mnemonic;
    enum opcode opcode;
    const char *operands;
} FORMS[] = {
    {"ld.param.u32", OP_LD_PARAM, "w4"}, {"ld.param.u64", OP_LD_PARAM, "d8"},
    {"mov.u32", OP_MOV, "wW"},           {"cvta.to.global.u64", OP_MOV, "dd"},
    {"cvt.u64.u32", OP_CVT, "dw"},       {"add.u64", OP_ADD, "ddD"},
    {"shl.b64", OP_SHL, "ddW"},          {"mad.wide.u32", OP_MAD, "dwWD"},
    {"setp.ge.u64", OP_SET_GE, "pdD"},   {"setp.ne.u32", OP_SET_NE, "pwW"},
    {"ld.global.u32", OP_LOAD, "wm"},    {"st.global.u32", OP_STORE, "mw"},
    {"add.u32", OP_ADD_32, "wwW"},       {"mad.lo.u32", OP_MAD_32, "wwWW"},
    {"red.global.add.u64", OP_REDUCE, "mD"},
    {"bra", OP_BRANCH, "l"},
    {"ret", OP_RET, ""},                 {"trap", OP_TRAP, ""},
};

struct symbols {
    int count;
    char names[MAX_REGISTERS][MAX_NAME];
    char kinds[MAX_REGISTERS];
};

struct parser {
    const char *rest;
    char token[MAX_NAME];
    struct symbols registers, params, labels;
    int label_places[MAX_REGISTERS]; /* the index of the instruction after each label */
};

static bool is_word(char c) { return isalnum((unsigned char)c) || (c && strchr("._%", c)); }

static void advance(struct parser *p) {
    for (;;) {
        while (isspace((unsigned char)*p->rest)) p->rest++;
        if (strncmp(p->rest, "//", 2) != 0) break;
        p->rest = strchrnul(p->rest, '\n');
    }
    int length = 0;
    while (is_word(p->rest[length])) length++;
    if (length == 0 && *p->rest) length = 1;
    snprintf(p->token, sizeof p->token, "%.*s", length, p->rest);
    p->rest += length;
}

static bool take(struct parser *p, const char *expected) {
    if (strcmp(p->token, expected) != 0) return false;
    advance(p);
    return true;
}

static bool take_prefix(struct parser *p, const char *prefix) {
    if (strncmp(p->token, prefix, strlen(prefix)) != 0) return false;
    advance(p);
    return true;
}

static bool declare(struct parser *p, struct symbols *symbols, char kind, int room) {
    if (!kind || symbols->count == room || !is_word(p->token[0])) return false;
    strcpy(symbols->names[symbols->count], p->token);
    symbols->kinds[symbols->count++] = kind;
    advance(p);
    return true;
}

/* The index of the symbol at hand, if it is declared and of this kind; else -1. */
static int take_symbol(struct parser *p, const struct symbols *symbols, char kind) {
    for (int i = 0; i < symbols->count; i++)
        if (symbols->kinds[i] == kind && take(p, symbols->names[i])) return i;
    return -1;
}

static bool parse_operand(struct parser *p, char kind, struct operand *operand) {
    if (isupper(kind) && isdigit((unsigned char)p->token[0])) {
        char *end;
        *operand = (struct operand){false, strtoull(p->token, &end, 0)};
        bool whole = *end == '\0';
        advance(p);
        return whole;
    }
    if (kind == 'l') {
        int label = take_symbol(p, &p->labels, kind);
        if (label >= 0) *operand = (struct operand){false, (uint64_t)p->label_places[label]};
        return label >= 0;
    }
    bool is_param = isdigit(kind), bracketed = is_param || kind == 'm';
    if (bracketed && !take(p, "[")) return false;
    int index = is_param ? take_symbol(p, &p->params, kind)
                         : take_symbol(p, &p->registers, kind == 'm' ? 'd' : (char)tolower(kind));
    *operand = (struct operand){!is_param, (uint64_t)index};
    return index >= 0 && (!bracketed || take(p, "]"));
}

static bool parse_instruction(struct parser *p, struct instruction *instruction) {
    instruction->guard = -1;
    if (take(p, "@") && (instruction->guard = take_symbol(p, &p->registers, 'p')) < 0) return false;
    for (size_t f = 0; f < sizeof FORMS / sizeof *FORMS; f++) {
        if (!take(p, FORMS[f].mnemonic)) continue;
        instruction->opcode = FORMS[f].opcode;
        for (int i = 0; FORMS[f].operands[i]; i++)
            if ((i && !take(p, ",")) || !parse_operand(p, FORMS[f].operands[i], &instruction->operands[i]))
                return false;
        return take(p, ";");
    }
    return false;
}

static bool parse_registers(struct parser *p) {
    char kind = take(p, ".pred") ? 'p' : take(p, ".b32") ? 'w' : take(p, ".b64") ? 'd' : 0;
    do {
        if (!declare(p, &p->registers, kind, MAX_REGISTERS)) return false;
    } while (take(p, ","));
    return take(p, ";");
}

static bool parse_params(struct parser *p, struct CUfunc_st *kernel) {
    if (!take(p, "(")) return false;
    while (!take(p, ")")) {
        if ((kernel->param_count && !take(p, ",")) || !take(p, ".param")) return false;
        char kind = take(p, ".u32") ? '4' : take(p, ".u64") ? '8' : 0;
        if (!declare(p, &p->params, kind, MAX_PARAMS)) return false;
        kernel->param_bytes[kernel->param_count++] = kind - '0';
    }
    return true;
}

static bool parse_kernel(struct parser *p, struct CUfunc_st *kernel) {
    p->registers = (struct symbols){FIRST_DECLARED_REGISTER, {"%tid.x", "%ntid.x", "%ctaid.x"}, "www"};
    p->params.count = p->labels.count = 0;
    if (!take(p, ".visible") || !take(p, ".entry")) return false;
    strcpy(kernel->name, p->token);
    advance(p);
    if (!parse_params(p, kernel) || !take(p, "{")) return false;
    while (!take(p, "}")) {
        if (take(p, ".reg")) {
            if (!parse_registers(p)) return false;
        } else if (*p->rest == ':') {
            if (!declare(p, &p->labels, 'l', MAX_REGISTERS) || !take(p, ":")) return false;
            p->label_places[p->labels.count - 1] = kernel->instruction_count;
        } else if (kernel->instruction_count == MAX_INSTRUCTIONS ||
                   !parse_instruction(p, &kernel->instructions[kernel->instruction_count++])) {
            return false;
        }
    }
    return true;
}

bool ptx_parse(const char *text, struct CUmod_st *module) {
    struct parser p = {.rest = text};
    advance(&p);
    if (!take(&p, ".version") || !isdigit((unsigned char)p.token[0])) return false;
    advance(&p);
    if (!take(&p, ".target") || !take_prefix(&p, "sm_")) return false;
    if (!take(&p, ".address_size") || !take(&p, "64")) return false;
    while (p.token[0])
        if (module->kernel_count == MAX_KERNELS || !parse_kernel(&p, &module->kernels[module->kernel_count++]))
            return false;
    return true;
}
