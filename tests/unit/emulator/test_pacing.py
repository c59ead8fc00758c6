from rdmacheck.lab.emulator.core.pacing import Pacer

HERE, THERE = bytes([192, 0, 2, 1]), bytes([192, 0, 2, 2])
BUFFER, PACKET, COST = 425984, 4200, 8512


def fill(pacer):
    """Send all that the pacer allows, and return how many packets that was."""
    packets = pacer.room(THERE, PACKET)
    pacer.charge(THERE, packets, PACKET)
    assert pacer.room(THERE, PACKET) == 0
    return packets


def converse(sender, receiver, address=HERE):
    for _, question in sender.questions:
        sender.receive(THERE, receiver.receive(address, question))
    sender.questions.clear()


def test_a_sender_goes_on_only_when_the_receiver_has_emptied_its_buffer():
    sender, receiver = Pacer(BUFFER), Pacer(BUFFER)
    assert fill(sender) == 4
    for _ in range(3):
        converse(sender, receiver)
        assert fill(sender) == BUFFER // 2 // COST


def test_the_windows_of_several_senders_fit_the_buffer_together():
    senders, receiver = [Pacer(BUFFER) for _ in range(5)], Pacer(BUFFER)
    for _ in range(3):
        assert sum(fill(sender) for sender in senders) * COST < BUFFER
        for number, sender in enumerate(senders):
            converse(sender, receiver, bytes([10, 0, 0, number]))


def test_a_lost_question_is_asked_again():
    sender, receiver = Pacer(BUFFER), Pacer(BUFFER)
    fill(sender)
    sender.questions.clear()
    sender.now = sender.deadline()
    assert sender.room(THERE, PACKET) == 0
    converse(sender, receiver)
    assert sender.room(THERE, PACKET) > 0
    sender.deadline()
    assert sender.deadline() is None


def seconds_held_up(sender):
    fill(sender)
    start = sender.now
    while not sender.room(THERE, PACKET):
        sender.now = sender.deadline()
    return sender.now - start


def test_a_kernel_that_never_answers_holds_a_sender_up_once():
    sender = Pacer(BUFFER)
    assert seconds_held_up(sender) == 0.5
    sender.charge(THERE, 10**6, PACKET)
    assert sender.room(THERE, PACKET) > 1000


def test_a_known_emulator_is_given_longer_and_is_paced_again_when_it_returns():
    sender, receiver = Pacer(BUFFER), Pacer(BUFFER)
    sender.greet(THERE)
    converse(sender, receiver)
    assert seconds_held_up(sender) == 5
    converse(sender, receiver)
    assert sender.room(THERE, PACKET) == BUFFER // 2 // COST


def test_other_traffic_on_the_port_is_ignored():
    pacer = Pacer(BUFFER)
    assert [pacer.receive(THERE, message) for message in (b"", b"rcp1", bytes(36), bytes(99))] == [None] * 4
