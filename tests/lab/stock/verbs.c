/* A user's verbs program. Each case uses two RC queue pairs that are connected to each other, and prints what it saw. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE 65536
#define REMOTE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define ALL (IBV_ACCESS_LOCAL_WRITE | REMOTE)

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_comp_channel *channel;
static struct ibv_cq *sent, *received;
static struct ibv_qp *from, *to;
static struct ibv_mr *source, *target;

static void *pages(int protection) { return mmap(NULL, SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
static struct ibv_mr *region(int access) { return ibv_reg_mr(pd, pages(PROT_READ | PROT_WRITE), SIZE, access); }
static const char *made(void *object) { return object ? "made" : strerrorname_np(errno); }
static struct ibv_sge piece(struct ibv_mr *mr, int offset, int length) {
    return (struct ibv_sge){(uintptr_t)mr->addr + offset, length, mr->lkey};
}

static void connect_to(struct ibv_qp *qp, struct ibv_qp *peer) {
    struct ibv_qp_attr a = {.qp_state = IBV_QPS_RESET, .port_num = 1, .qp_access_flags = REMOTE, .path_mtu = IBV_MTU_1024,
        .dest_qp_num = peer->qp_num, .max_rd_atomic = 1, .max_dest_rd_atomic = 1, .timeout = 20, .retry_cnt = 7,
        .ah_attr = {.is_global = 1, .port_num = 1, .grh.sgid_index = 1}};
    const int masks[] = {0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC};
    ibv_query_gid(context, 1, 1, &a.ah_attr.grh.dgid);
    for (; a.qp_state <= IBV_QPS_RTS; a.qp_state++)
        if (ibv_modify_qp(qp, &a, IBV_QP_STATE | masks[a.qp_state])) exit(3);
}

static void reconnect(void) { connect_to(from, to), connect_to(to, from); }

static struct ibv_qp *queue_pair(enum ibv_qp_type type) {
    struct ibv_qp_init_attr a = {.send_cq = sent, .recv_cq = received, .qp_type = type, .cap = {8, 8, 4, 4, 64}};
    return ibv_create_qp(pd, &a);
}

static struct ibv_wc next(struct ibv_cq *cq) {
    struct ibv_wc wc;
    while (!ibv_poll_cq(cq, 1, &wc)) usleep(500);
    return wc;
}

static const char *post(struct ibv_send_wr request) {
    struct ibv_send_wr *bad;
    request.send_flags |= IBV_SEND_SIGNALED;
    if (ibv_post_send(from, &request, &bad)) return "refused";
    enum ibv_wc_status status = next(sent).status;
    if (status) reconnect();
    return ibv_wc_status_str(status);
}

static const char *rdma(enum ibv_wr_opcode op, struct ibv_sge local, struct ibv_mr *remote, int offset) {
    return post((struct ibv_send_wr){.opcode = op, .sg_list = &local, .num_sge = 1,
        .wr.rdma = {(uintptr_t)remote->addr + offset, remote->rkey}});
}

static void expect(struct ibv_sge *pieces, int count) {
    struct ibv_recv_wr request = {.wr_id = 77, .sg_list = pieces, .num_sge = count}, *bad;
    ibv_post_recv(to, &request, &bad);
}

static int has_event(void) { return poll(&(struct pollfd){channel->fd, POLLIN}, 1, 0); }

static void data(void) {
    char *in = target->addr, *out = source->addr;
    for (int i = 0; i < SIZE; i++) out[i] = i % 251;
    struct ibv_sge gather[] = {piece(source, 5000, 1500), piece(source, 0, 0), piece(source, 100, 2000)};
    struct ibv_sge scatter[] = {piece(target, 9000, 700), piece(target, 10, 4000)};
    expect(scatter, 2);
    post((struct ibv_send_wr){.opcode = IBV_WR_SEND_WITH_IMM, .imm_data = 0x1234, .sg_list = gather, .num_sge = 3});
    struct ibv_wc wc = next(received);
    int differs = memcmp(in + 9000, out + 5000, 700) || memcmp(in + 10, out + 5700, 800) || memcmp(in + 810, out + 100, 2000);
    printf("scattered: id %lu, %u bytes, immediate %x, %s\n", wc.wr_id, wc.byte_len, wc.imm_data, differs || in[2810] ? "wrong" : "right");

    expect(scatter, 1);
    struct ibv_sge unregistered = {(uintptr_t)"hello", 6, 0};
    post((struct ibv_send_wr){.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE, .sg_list = &unregistered, .num_sge = 1});
    next(received);
    printf("inline: %s\n", in + 9000);

    struct ibv_mr *zero_based = ibv_reg_mr_iova(pd, in, SIZE, 0, ALL);
    post((struct ibv_send_wr){.opcode = IBV_WR_RDMA_READ, .sg_list = gather, .num_sge = 1, .wr.rdma = {9000, zero_based->rkey}});
    printf("read at an offset: %s\n", out + 5000);

    ibv_req_notify_cq(received, 1);
    for (int solicited = 0; solicited < 2; solicited++) {
        expect(NULL, 0);
        post((struct ibv_send_wr){.opcode = IBV_WR_SEND, .send_flags = solicited * IBV_SEND_SOLICITED});
        printf("events when solicited is %d: %d\n", solicited, has_event());
    }
    ibv_destroy_qp(from), ibv_destroy_qp(to);
    printf("destroying a queue with an unread event: %d, ", ibv_destroy_cq(received));
    printf("%d left\n", has_event());
}

static void mistakes(void) {
    struct ibv_sge good = piece(source, 0, 4096), wrong_key = {good.addr, 4096, good.lkey ^ 1};
    printf("unmapped memory: %s\n", made(ibv_reg_mr(pd, (void *)4096, SIZE, ALL)));
    printf("read-only memory: %s\n", made(ibv_reg_mr(pd, pages(PROT_READ), SIZE, ALL)));
    mmap(NULL, SIZE, PROT_READ, MAP_SHARED, memfd_create("carriage\rreturn", 0), 0);
    printf("beside a file with an odd name: %s\n", made(region(ALL)));
    printf("wrong local key: %s\n", rdma(IBV_WR_RDMA_WRITE, wrong_key, target, 0));
    printf("past the local end: %s\n", rdma(IBV_WR_RDMA_WRITE, piece(source, SIZE - 1, 2), target, 0));
    printf("past the remote end: %s\n", rdma(IBV_WR_RDMA_WRITE, good, target, SIZE - 4095));
    printf("no right to write: %s\n", rdma(IBV_WR_RDMA_WRITE, good, region(IBV_ACCESS_REMOTE_READ), 0));
    struct ibv_mr *gone = region(ALL), deregistered = *gone;
    munmap(gone->addr, SIZE);
    printf("writing to memory that has gone: %s\n", rdma(IBV_WR_RDMA_WRITE, good, gone, 0));
    printf("reading memory that has gone: %s\n", rdma(IBV_WR_RDMA_READ, good, gone, 0));
    printf("sending memory that has gone: %s\n", rdma(IBV_WR_RDMA_WRITE, piece(gone, 0, 8), target, 0));
    printf("reading into memory that has gone: %s\n", rdma(IBV_WR_RDMA_READ, piece(gone, 0, 8), target, 0));
    ibv_dereg_mr(gone);
    printf("deregistered: %s\n", rdma(IBV_WR_RDMA_WRITE, good, &deregistered, 0));
    printf("a domain in use: %s\n", strerrorname_np(ibv_dealloc_pd(pd)));
    printf("a step back: %s\n", strerrorname_np(ibv_modify_qp(to, &(struct ibv_qp_attr){IBV_QPS_INIT}, IBV_QP_STATE)));
    printf("a raw queue pair: %s\n", made(queue_pair(IBV_QPT_RAW_PACKET)));
    printf("paging on demand: %s\n", made(region(ALL | IBV_ACCESS_ON_DEMAND)));
    printf("after all that: %s\n", rdma(IBV_WR_RDMA_WRITE, good, target, 0));
}

/* Stray pointers: noise in the rings, and commands made of small numbers and of its own addresses. */
static void crash(void) {
    enum { RINGS = 64 * 1024 };
    uint32_t *rings = mmap(NULL, RINGS, PROT_READ | PROT_WRITE, MAP_SHARED, context->cmd_fd, 0), command[64];
    struct ibv_sge good = piece(source, 0, 64);
    struct ibv_send_wr send = {.opcode = IBV_WR_SEND, .sg_list = &good, .num_sge = 1}, *bad;
    printf("shrinking the device: %s\n", ftruncate(context->cmd_fd, 0) ? "refused" : "done");
    uint32_t doorbell[] = {28, 8 | 1 << 16, (uintptr_t)target->addr, (uintptr_t)target->addr >> 32, from->handle, 0, 0, 0};
    for (int round = 0; round < 20; round++) {
        reconnect();
        ibv_post_send(from, &send, &bad);
        for (int i = 0; i < RINGS / 4; i++)
            if (i % 1024 > 1) rings[i] = round % 2 ? random() : random() % 8;
        write(context->cmd_fd, doorbell, sizeof doorbell);
    }
    for (int round = 0; round < 400; round++) {
        int words = 2 + random() % 40;
        for (int i = 0; i < 64; i++) command[i] = random() % 8 ? random() % 9 : random();
        command[0] = random() % 37, command[1] = words | 100 << 16;
        if (random() % 2) memcpy(command + 2, &target->addr, 8);
        write(context->cmd_fd, command, words * 4);
    }
    printf("a command at a bad address: %s\n", write(context->cmd_fd, (void *)8, 16) < 0 ? strerrorname_np(errno) : "done");
    fflush(stdout);
    abort();
}

static void events(void) {
    struct ibv_async_event event;
    puts("ready"), fflush(stdout);
    while (!ibv_get_async_event(context, &event)) puts(ibv_event_type_str(event.event_type)), fflush(stdout);
    printf("then a command: %s\n", made(ibv_alloc_pd(context)));
}

int main(int count, char **arguments) {
    struct ibv_device **devices = ibv_get_device_list(NULL);
    if (!devices || !devices[0]) return puts("no device"), 1;
    alarm(100);
    context = ibv_open_device(devices[0]);
    pd = ibv_alloc_pd(context);
    channel = ibv_create_comp_channel(context);
    sent = ibv_create_cq(context, 16, NULL, NULL, 0), received = ibv_create_cq(context, 16, NULL, channel, 0);
    from = queue_pair(IBV_QPT_RC), to = queue_pair(IBV_QPT_RC);
    source = region(ALL), target = region(ALL);
    reconnect();
    if (!strcmp(arguments[1], "data")) data();
    if (!strcmp(arguments[1], "mistakes")) mistakes();
    if (!strcmp(arguments[1], "crash")) crash();
    if (!strcmp(arguments[1], "events")) events();
    return 0;
}
